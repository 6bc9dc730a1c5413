"""Inspects the workers' consumer group from outside: its members and its lag."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

from streams.settings import TransportSettings
from streams.transport.kafka.cluster import Cluster, client_options, consuming, partitions_in

PATIENCE_S = 3
_MAX_SAMPLES = 500

Backlog = dict[TopicPartition, range]  # the offsets that the group has yet to commit


class Member(NamedTuple):
    id: str
    host: str
    partitions: dict[str, list[int]]  # by topic; none during a rebalance


async def members(settings: TransportSettings) -> list[Member]:
    admin = AIOKafkaAdminClient(**client_options(settings))
    try:
        await admin.start()
        (response,) = await admin.describe_consumer_groups([settings.name])
    finally:
        await admin.close()
    ((code, *_, found),) = response.groups
    if code:
        raise errors.for_code(code)(f"the group {settings.name} cannot be described")
    return sorted(Member(id_, host.lstrip("/"), _partitions(encoded)) for id_, _, host, _, encoded in found)


def _partitions(encoded: bytes) -> dict[str, list[int]]:
    assignment = ConsumerProtocolMemberAssignment.decode(encoded).assignment if encoded else ()
    return {topic: sorted(numbers) for topic, numbers in sorted(assignment)}


class LagGauge:
    """Reads the group's lag from Kafka alone, so the figure keeps rising while workers are stalled."""

    def __init__(self, settings: TransportSettings, cluster: Cluster) -> None:
        self._settings = settings
        self._cluster = cluster
        self._consumer: AIOKafkaConsumer

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Keep a consumer open for offset requests. It has no partitions, so it fetches nothing."""
        self._consumer = AIOKafkaConsumer(**client_options(self._settings), isolation_level="read_committed")
        async with consuming(self._consumer, []):
            yield

    async def read(self) -> Backlog:
        async with asyncio.timeout(PATIENCE_S):
            needed = [*self._settings.clicks_topic, self._settings.events]
            topics = await self._cluster.describe(needed, if_allowed=self._settings.posted)
            partitions = partitions_in(topics)
            if not partitions:
                return {}
            committed = await self._cluster.committed(self._settings.name, partitions)
            firsts = await self._consumer.beginning_offsets(partitions)
            ends = await self._consumer.end_offsets(partitions)
        return {
            p: range(max(committed[p].offset if p in committed else 0, firsts[p]), ends[p])
            for p in partitions
        }


def records_by_topic(backlog: Backlog) -> dict[str, int]:
    records = {partition.topic: 0 for partition in backlog}
    for partition, offsets in backlog.items():
        records[partition.topic] += len(offsets)
    return records


class BacklogAges:
    """Measures a backlog's age from when its offsets were first seen, as records' times may be years old."""

    def __init__(self) -> None:
        self._samples: dict[TopicPartition, list[tuple[float, int]]] = {}  # when, and the last offset then

    def seconds_by_topic(self, backlog: Backlog) -> dict[str, float]:
        """Record a backlog, and return how long each topic's oldest record is known to have waited."""
        now, seconds = time.monotonic(), {partition.topic: 0.0 for partition in backlog}
        for partition, offsets in backlog.items():
            seen = [*self._samples.get(partition, ()), (now, offsets.stop - 1)]
            seen = [(at, last) for at, last in seen if last in offsets]
            self._samples[partition] = seen[::2] if len(seen) > _MAX_SAMPLES else seen
            if seen:
                seconds[partition.topic] = max(seconds[partition.topic], now - seen[0][0])
        return seconds
