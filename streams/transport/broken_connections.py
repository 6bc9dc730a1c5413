"""Making aiokafka see a connection that has just broken as broken, under uvloop.

A write to a closed socket raises RuntimeError there, where asyncio's own loop lets it pass. aiokafka does not
expect that, so the task that wrote dies. If it is the one that keeps the metadata, its client hangs for good.
"""

from collections.abc import Callable
from typing import Any

from aiokafka.conn import AIOKafkaConnection, CloseReason


def _closing_first(send: Callable[..., Any]) -> Callable[..., Any]:
    def checked(connection: AIOKafkaConnection, *arguments: Any, **options: Any) -> Any:
        if connection._writer is not None and connection._writer.is_closing():
            connection.close(reason=CloseReason.CONNECTION_BROKEN)  # `send` then raises aiokafka's own error
        return send(connection, *arguments, **options)

    return checked


def guard_writes() -> None:
    for name in ("send", "_send_sasl_token"):
        setattr(AIOKafkaConnection, name, _closing_first(getattr(AIOKafkaConnection, name)))
