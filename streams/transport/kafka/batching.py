"""Builds record batches that fit a topic. Its size limit is learned from the batches that Kafka refuses."""

import time
from collections.abc import Callable, Iterable, Sequence

from aiokafka.errors import MessageSizeTooLargeError
from aiokafka.producer.message_accumulator import BatchBuilder

Headers = list[tuple[str, bytes]]
Message = tuple[bytes | None, bytes | None, Headers]  # key, value, headers
Shrink = Callable[[Message], Sequence[Message]]  # returns smaller ones to send in its place, or none

_BATCH_BYTES = 900_000  # a broker takes a megabyte by default
_MAX_BYTES = 65 * 2**20  # a broker hangs up on a request of 100 MiB, and gives no cause
_REMEMBER_S = 10.0  # a limit may be raised


class SizeLimit:
    """The smallest batch that a topic has recently refused."""

    def __init__(self) -> None:
        self._refused_bytes, self._until = _MAX_BYTES, 0.0

    @property
    def refused_bytes(self) -> int:
        return self._refused_bytes if time.monotonic() < self._until else _MAX_BYTES

    def lower(self, refused_bytes: int) -> None:
        self._refused_bytes = min(self.refused_bytes, refused_bytes)
        self._until = time.monotonic() + _REMEMBER_S

    def forget(self) -> None:
        self._until = 0.0


class Pending:
    """The messages still to be delivered to one partition, in order."""

    def __init__(self, messages: Iterable[Message], limit: SizeLimit, shrink: Shrink | None) -> None:
        self.messages = list(messages)
        self._limit = limit
        self._shrink = shrink

    def next_batch(self) -> BatchBuilder:
        """Return a batch of the first messages. They stay pending until `delivered` is called."""
        while True:
            refused_bytes = self._limit.refused_bytes
            batch = BatchBuilder(min(_BATCH_BYTES, refused_bytes // 2), compression_type=0)
            for key, value, headers in self.messages:  # the first always fits
                if batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
                    break
            if batch.size() < refused_bytes:
                return batch
            self._shrink_first(batch.size())

    def delivered(self, batch: BatchBuilder) -> None:
        del self.messages[: batch.record_count()]

    def refused(self, batch: BatchBuilder) -> None:
        self._limit.lower(batch.size())
        if batch.record_count() == 1:
            self._shrink_first(batch.size())

    def _shrink_first(self, size: int) -> None:
        if not (smaller := self._shrink(self.messages[0]) if self._shrink else ()):
            self._limit.forget()  # so that the next try goes to Kafka again
            raise MessageSizeTooLargeError(f"a record of {size:,} bytes is over max.message.bytes")
        self.messages[:1] = smaller
