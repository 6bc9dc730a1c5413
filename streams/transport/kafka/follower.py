"""Follows compacted topics, which every process reads in full, outside any consumer group."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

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

log = logging.getLogger("nextclick")

Handler = Callable[[Sequence[ConsumerRecord]], Awaitable[None]]

_MAX_RECORDS = 2000  # for one fetch, so that a large load does not delay lists for long
_CHECK_TOPICS_EVERY_S = 1.0
_RETRY_S = 2.0


class Follower:
    """Passes each topic's records to its handler, at least once and in each partition's order."""

    def __init__(self, settings: KafkaSettings, cluster: Cluster, handlers: Mapping[str, Handler]) -> None:
        self._cluster = cluster
        self._handlers = handlers
        self._topics: dict[str, Topic] = {}
        self._positions: dict[TopicPartition, int] = {}
        self._last_refusal = ""
        options = {
            "isolation_level": "read_committed",
            "auto_offset_reset": "earliest",
            "fetch_max_wait_ms": 200,
        }
        self._consumer = AIOKafkaConsumer(**client_options(settings), **options)

    @asynccontextmanager
    async def caught_up(self) -> AsyncIterator[None]:
        """Start the consumer, and read the topics up to their present ends before entering the block."""
        async with consuming(self._consumer, []):
            await self._assign()
            ends = await self._consumer.end_offsets(list(self._positions))
            async with asyncio.timeout(3 * REQUEST_TIMEOUT_S) as deadline:
                while any(
                    [await self._consumer.position(partition) < end for partition, end in ends.items()]
                ):
                    if await self._read_patiently():
                        deadline.reschedule(asyncio.get_running_loop().time() + 3 * REQUEST_TIMEOUT_S)
            yield

    async def _read_patiently(self) -> bool:
        """Do as `_read` does, but wait out a server that a handler needs, such as the schema registry."""
        try:
            return await self._read()
        except ConnectionError as error:
            log.warning("%s; trying again", error)
            await asyncio.sleep(_RETRY_S)
            return True

    async def _assign(self) -> None:
        """Add new partitions, and read a re-created topic from its start."""
        topics = await self._cluster.describe(self._handlers)
        if not topics or topics == self._topics:
            return
        same = {
            name for name, topic in self._topics.items() if name in topics and topics[name].id == topic.id
        }
        partitions = partitions_in(topics)
        self._topics = topics
        self._positions = {p: self._positions.get(p, 0) if p.topic in same else 0 for p in partitions}
        self._consumer.assign(partitions)
        for partition, offset in self._positions.items():
            self._consumer.seek(partition, offset)

    async def _read(self) -> bool:
        """Fetch once and call the handlers. Return whether there were records."""
        fetched = await self._consumer.getmany(timeout_ms=100, max_records=_MAX_RECORDS)
        failures: dict[str, Exception] = {}  # by topic: a catalogue that waits must not hold up erasures
        for partition, records in fetched.items():
            if partition.topic not in failures:
                try:
                    await self._handlers[partition.topic](records)
                    self._positions[partition] = records[-1].offset + 1
                    continue
                except Exception as error:
                    failures[partition.topic] = error
            self._consumer.seek(partition, self._positions[partition])  # or these would never be seen
        for failure in failures.values():
            raise failure
        return bool(fetched)

    async def _restore_topics(self) -> None:
        """Re-create deleted topics. If Kafka refuses, log it once and keep reading the others."""
        try:
            await self._cluster.restore()
            self._last_refusal = ""
        except NextclickError as error:
            if str(error) != self._last_refusal:
                log.error("%s", error)
            self._last_refusal = str(error)

    async def follow(self, report: Callable[[Exception], Awaitable[None]]) -> None:
        """Keep reading until cancelled, inside `caught_up`. Errors go to `report`, and it tries again."""
        loop = asyncio.get_running_loop()
        while True:
            try:
                await self._restore_topics()
                await self._assign()
                until = loop.time() + _CHECK_TOPICS_EVERY_S
                while loop.time() < until:
                    await self._read()
            except Exception as error:
                await report(error)
