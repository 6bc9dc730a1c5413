"""How far the workers are behind Kafka, judged from outside them."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import web
from aiokafka import AIOKafkaConsumer, TopicPartition

from streams.settings import TransportSettings
from streams.transport.cluster import Cluster, client_options
from streams.transport.work import PASSING_FAULTS

_PATIENCE_S = 3


class LagGauge:
    def __init__(self, settings: TransportSettings) -> None:
        self._settings = settings
        self._consumer: AIOKafkaConsumer

    async def connected(self, _: web.Application) -> AsyncIterator[None]:
        """Keep a consumer while the app runs. It has no partitions, so it fetches nothing."""
        async with AIOKafkaConsumer(
            **client_options(self._settings), isolation_level="read_committed"
        ) as self._consumer:
            yield

    async def read(self, cluster: Cluster) -> dict[str, int] | None:
        """Return each topic's records beyond the group's offsets, or None if Kafka does not answer."""
        try:
            async with asyncio.timeout(_PATIENCE_S):
                return await self._measure(cluster)
        except PASSING_FAULTS:
            return None

    async def _measure(self, cluster: Cluster) -> dict[str, int]:
        topics = await cluster.describe([*self._settings.clicks_topic, self._settings.events])
        partitions = [TopicPartition(name, p) for name in topics for p in range(topics[name].partitions)]
        lag = dict.fromkeys(topics, 0)
        if partitions:
            committed = await cluster.committed(self._settings.name, partitions)
            firsts = await self._consumer.beginning_offsets(partitions)
            for partition, end in (await self._consumer.end_offsets(partitions)).items():
                done = committed[partition].offset if partition in committed else 0
                lag[partition.topic] += max(0, end - max(done, firsts[partition]))
        return lag
