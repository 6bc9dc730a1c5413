"""Reads a topic up to its present end, without joining a consumer group."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from streams.errors import NextclickError
from streams.settings import KafkaSettings
from streams.transport.kafka.cluster import (
    REQUEST_TIMEOUT_S,
    Cluster,
    Topic,
    client_options,
    consuming,
    partitions_in,
)


class Scanner:
    def __init__(self, consumer: AIOKafkaConsumer, topic: Topic, spans: dict[TopicPartition, range]) -> None:
        self.consumer = consumer
        self.topic = topic
        self.spans = spans  # each partition's offsets when the scan began

    async def read(self, partition: TopicPartition, start: int) -> AsyncIterator[list[ConsumerRecord]]:
        """Yield the partition's records from `start` on, a fetch at a time."""
        span = self.spans[partition]
        if (position := max(start, span.start)) < span.stop:
            self.consumer.assign([partition])
            self.consumer.seek(partition, position)
        while position < span.stop:
            async with asyncio.timeout(3 * REQUEST_TIMEOUT_S):
                fetched = {}
                while await self.consumer.position(partition) == position:
                    fetched = await self.consumer.getmany(timeout_ms=200)
            position = await self.consumer.position(partition)
            if records := [record for record in fetched.get(partition, ()) if record.offset < span.stop]:
                yield records


@asynccontextmanager
async def scanning(
    settings: KafkaSettings, cluster: Cluster, name: str, group: str | None = None
) -> AsyncIterator[Scanner]:
    """Open a scanner on a topic. With a `group`, its consumer can commit offsets for that group."""
    if not (topic := (await cluster.describe([name])).get(name)):
        raise NextclickError(f"Kafka has no topic {name}")
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
    consumer = AIOKafkaConsumer(
        **client_options(settings), **options, group_id=group, enable_auto_commit=False
    )
    partitions = partitions_in({name: topic})
    try:
        async with consuming(consumer, partitions):
            firsts, ends = (
                await consumer.beginning_offsets(partitions),
                await consumer.end_offsets(partitions),
            )
            yield Scanner(consumer, topic, {p: range(firsts[p], ends[p]) for p in partitions})
    except (KafkaError, TimeoutError) as error:
        raise NextclickError(f"{name}: Kafka failed part-way ({error!r}); run it again") from error
