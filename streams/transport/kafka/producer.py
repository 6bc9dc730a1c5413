"""Produces to Kafka in batches, and waits for the brokers' acknowledgement."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from weakref import WeakSet

import pyarrow as pa
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError, ProducerClosed

from streams.jit.strings import texts_of
from streams.partitioner import partitions_of, rows_by_partition
from streams.settings import KafkaSettings
from streams.transport.kafka.aiokafka_patches import TOO_LARGE
from streams.transport.kafka.batching import Message, Pending, Shrink, SizeLimit
from streams.transport.kafka.cluster import client_options, stop_quietly

_DEADLINE_S = 30  # for one batch; an idempotent aiokafka producer would otherwise retry for ever


class Producer:
    """An idempotent producer that reconnects after a failure.

    Records are stamped with the time of sending. With an old event's time, retention would delete them at
    once.
    """

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()
        self._limits: dict[str, SizeLimit] = defaultdict(SizeLimit)
        self._deliveries: WeakSet[asyncio.Task[dict[int, int]]] = WeakSet()

    async def partitions(self, topic: str) -> int:
        return len(await (await self._started()).partitions_for(topic))

    async def send_keyed(
        self, topic: str, keys: pa.StringArray, values: Sequence[bytes | None], shrink: Shrink | None = None
    ) -> None:
        """Deliver each value to the partition that Kafka's Java client picks for its key."""
        if not values:
            return
        key_bytes = keys.view(pa.binary()).to_pylist()
        groups = rows_by_partition(partitions_of(texts_of(keys), await self.partitions(topic)))
        await self.send(
            topic,
            {p: [(key_bytes[row], values[row], []) for row in rows.tolist()] for p, rows in groups},
            shrink,
        )

    async def send(
        self, topic: str, messages: Mapping[int, Iterable[Message]], shrink: Shrink | None = None
    ) -> dict[int, int]:
        """Deliver each partition's messages, and return the offset after them.

        `shrink` replaces a message that is too large for the topic; if it cannot, MessageSizeTooLargeError is
        raised. After a failure, what a partition has received is a prefix of its messages.
        """
        producer = await self._started()
        pending = {p: Pending(own, self._limits[topic], shrink) for p, own in messages.items()}
        self._deliveries.add(delivery := asyncio.create_task(_deliver(producer, topic, pending)))
        (outcome,) = await asyncio.gather(delivery, return_exceptions=True)
        if not isinstance(outcome, BaseException):
            return outcome
        if isinstance(outcome, MessageSizeTooLargeError):  # the producer is still usable
            raise MessageSizeTooLargeError(f"{outcome.args[0]} while writing to {topic}")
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
                    metadata_max_age_ms=10_000,
                )
                try:
                    await asyncio.wait_for(self._producer.start(), _DEADLINE_S)
                except BaseException:
                    await self.aclose()
                    raise
            return self._producer


async def _deliver(producer: AIOKafkaProducer, topic: str, pending: Mapping[int, Pending]) -> dict[int, int]:
    """Send one batch to each partition and wait for all, until none is pending. Return the end offsets."""
    ends = {}
    while wave := {p: own.next_batch() for p, own in pending.items() if own.messages}:
        async with asyncio.timeout(_DEADLINE_S):
            sends = [await producer.send_batch(batch, topic, partition=p) for p, batch in wave.items()]
            outcomes = await asyncio.gather(*sends, return_exceptions=True)
        for (partition, batch), outcome in zip(wave.items(), outcomes, strict=True):
            if isinstance(outcome, TOO_LARGE):
                pending[partition].refused(batch)
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                pending[partition].delivered(batch)
                ends[partition] = outcome.offset + batch.record_count()
    return ends
