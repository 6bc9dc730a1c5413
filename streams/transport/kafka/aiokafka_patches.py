"""Every patch to aiokafka. Each wraps one of its methods, for all clients of the process."""

from collections.abc import Callable
from typing import Any

from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError, MessageSizeTooLargeError, RecordListTooLargeError
from aiokafka.producer.sender import SendProduceReqHandler
from aiokafka.protocol.metadata import MetadataRequest

Method = Callable[..., Any]

TOO_LARGE = (MessageSizeTooLargeError, RecordListTooLargeError)


def _close_if_broken(send: Method) -> Method:
    """Raise aiokafka's own error for a write to a closed socket.

    uvloop raises RuntimeError there, which kills the task that wrote. If that task keeps the metadata, its
    client hangs for good.
    """

    def patched(connection: AIOKafkaConnection, *arguments: Any, **options: Any) -> Any:
        if connection._writer is not None and connection._writer.is_closing():
            connection.close(reason=CloseReason.CONNECTION_BROKEN)
        return send(connection, *arguments, **options)

    return patched


def _never_create_topics(build: Method) -> Method:
    """Keep metadata requests from creating a missing topic, which would get the brokers' default config."""

    def patched(request: MetadataRequest, struct: type) -> Any:
        request._allow_auto_topic_creation = False
        return build(request, struct)

    return patched


def _accept_empty_control_batch(contains_abort_marker: Method) -> Method:
    """Skip a transaction marker that compaction has emptied, as the Java client does."""

    def patched(records: PartitionRecords, batch: Any) -> Any:
        try:
            return contains_abort_marker(records, batch)
        except KafkaError as error:
            if isinstance(error.__context__, StopIteration):
                return False
            raise

    return patched


def _reuse_refused_sequence(handle_response: Method) -> Method:
    """Take back the sequence numbers of a batch that was too large, so that the producer stays usable.

    A partition has one batch in flight, so no later one is numbered yet. A batch that was sent more than
    once may have been written already, and keeps its numbers.
    """

    def patched(handler: SendProduceReqHandler, response: Any) -> None:
        handle_response(handler, response)
        numbers = handler._sender._txn_manager
        for partition, batch in handler._batches.items():
            refused = batch.future.done() and isinstance(batch.future.exception(), TOO_LARGE)
            if refused and numbers and batch.retry_count == 1:
                numbers.increment_sequence_number(partition, -batch.record_count)

    return patched


def patch_aiokafka() -> None:
    for owner, name, patch in (
        (AIOKafkaConnection, "send", _close_if_broken),
        (AIOKafkaConnection, "_send_sasl_token", _close_if_broken),
        (MetadataRequest, "build", _never_create_topics),
        (PartitionRecords, "_contains_abort_marker", _accept_empty_control_batch),
        (SendProduceReqHandler, "handle_response", _reuse_refused_sequence),
    ):
        setattr(owner, name, patch(getattr(owner, name)))
