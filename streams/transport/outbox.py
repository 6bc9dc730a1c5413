"""Producing to Kafka a batch at a time, and waiting until the brokers have it."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakSet

import pyarrow as pa
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError, ProducerClosed

from streams.partitioning import partitions_of, rows_by_partition
from streams.settings import KafkaSettings
from streams.texts import texts_of
from streams.transport.cluster import client_options, stop_quietly

Headers = list[tuple[str, bytes]]
Message = tuple[bytes | None, bytes | None, Headers]  # key, value, headers

_BATCH_BYTES = 900_000  # a broker takes a megabyte by default
_DEADLINE_S = 30  # for one batch; an idempotent aiokafka producer would otherwise retry for ever


class Outbox:
    """Records carry the time of sending: Kafka would delete one stamped with an old event's time at once."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()
        self._batch_bytes = _BATCH_BYTES
        self._deliveries: WeakSet[asyncio.Task[dict[int, int]]] = WeakSet()

    async def partitions(self, topic: str) -> int:
        return len(await (await self._started()).partitions_for(topic))

    async def send_keyed(self, topic: str, keys: pa.StringArray, values: Sequence[bytes | None]) -> None:
        """Deliver each value to the partition that Kafka's Java client picks for its key."""
        if not values:
            return
        key_bytes = keys.view(pa.binary()).to_pylist()
        groups = rows_by_partition(partitions_of(texts_of(keys), await self.partitions(topic)))
        await self.send(
            topic, {p: ((key_bytes[row], values[row], []) for row in rows.tolist()) for p, rows in groups}
        )

    async def send_values(self, topic: str, values: Mapping[int, Iterable[bytes]]) -> dict[int, int]:
        return await self.send(topic, {p: ((None, value, []) for value in own) for p, own in values.items()})

    async def send(self, topic: str, messages: Mapping[int, Iterable[Message]]) -> dict[int, int]:
        """Deliver each partition's messages, and return the offset after them.

        After a failure, what has landed in a partition is a prefix of its messages.
        """
        producer = await self._started()
        self._deliveries.add(delivery := asyncio.create_task(self._deliver(producer, topic, messages)))
        (outcome,) = await asyncio.gather(delivery, return_exceptions=True)
        if not isinstance(outcome, BaseException):
            return outcome
        if isinstance(outcome, KafkaError):
            outcome.args = (f"while writing to {topic}",)
        # After a failed batch its sequence numbers have a gap, and the broker refuses all later ones.
        if producer is self._producer:
            await self.aclose()
        raise ProducerClosed() if isinstance(outcome, asyncio.CancelledError) else outcome

    async def aclose(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            for delivery in self._deliveries:
                delivery.cancel()
            # Not `stop`: it waits for undelivered batches, for ever if Kafka is away.
            producer._closed = True
            await stop_quietly(producer._sender.close())
            await producer.client.close()

    async def _started(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                self._producer = AIOKafkaProducer(
                    **client_options(self._settings),
                    enable_idempotence=True,
                    max_batch_size=self._batch_bytes,
                    metadata_max_age_ms=10_000,
                )
                try:
                    await asyncio.wait_for(self._producer.start(), _DEADLINE_S)
                except BaseException:
                    await self.aclose()
                    raise
            return self._producer

    async def _deliver(
        self, producer: AIOKafkaProducer, topic: str, messages: Mapping[int, Iterable[Message]]
    ) -> dict[int, int]:
        """Send a batch to each partition, wait for them all, and so on."""
        sources, ends = {partition: _batches(producer, own) for partition, own in messages.items()}, {}
        while wave := {p: batch for p, own in sources.items() if (batch := next(own, None)) is not None}:
            async with asyncio.timeout(_DEADLINE_S):
                sends = [await producer.send_batch(batch, topic, partition=p) for p, batch in wave.items()]
                outcomes = await asyncio.gather(*sends, return_exceptions=True)
            for (partition, batch), landed in zip(wave.items(), outcomes, strict=True):
                if isinstance(landed, MessageSizeTooLargeError) and batch.record_count() > 1:
                    # The topic takes less than usual, so the next try sends less.
                    self._batch_bytes = min(self._batch_bytes, batch.size() // 2)
                if isinstance(landed, BaseException):
                    raise landed
                ends[partition] = landed.offset + batch.record_count()
        return ends


def _batches(producer: AIOKafkaProducer, messages: Iterable[Message]) -> Iterator[Any]:
    batch = producer.create_batch()
    for key, value, headers in messages:
        if batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
            yield batch
            batch = producer.create_batch()
            batch.append(timestamp=None, key=key, value=value, headers=headers)  # the first always fits
    if batch.record_count():
        yield batch
