"""The service that consumes the events topic and writes it to the archive."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition
from prometheus_client import CollectorRegistry, Counter, Gauge

from nextclick.archive.files import Archive, Stream
from nextclick.archive.former_names import former_archives
from nextclick.archive.maintenance import Maintenance
from nextclick.archive.partition_writer import PartitionWriter
from nextclick.erasure.follower import Ledger
from nextclick.erasure.former_names import transient_cause
from nextclick.settings import Settings
from streams.erasure.ledger import Erasures
from streams.errors import NextclickError
from streams.storage.files import StorageError
from streams.storage.ownership import Identity
from streams.transport.consumer.progress import Progress
from streams.transport.errors import TRANSIENT_ERRORS, describe_error
from streams.transport.kafka.cluster import Cluster, Topic, client_options, consuming
from streams.transport.kafka.peek import topic_names

log = logging.getLogger("nextclick")

_MAX_BUFFERED_BYTES = 128 * 2**20
_RETRY_S = 2.0
_LEADER_LAG_S = 30


class Archiver:
    def __init__(self, settings: Settings) -> None:
        self.progress, self.registry = Progress(), CollectorRegistry()
        self._settings = settings
        self._archive = Archive(settings.archive, settings.name)
        self._erasures = Erasures()
        self._maintenance = Maintenance(
            self._archive, settings.archive_retention, self._erasures, self._heartbeat
        )
        self._clicks = Counter("nextclick_archived_events", "Clicks archived", registry=self.registry)
        self._lag = Gauge(
            "nextclick_archive_lag_records",
            "Records of the events topic not archived",
            registry=self.registry,
        )
        self._error = ""  # cleared only by a successful write, not by a fetch

    def _heartbeat(self, silence_s: float = 0) -> None:
        if not self._error:
            self.progress.record_progress(0, silence_s, False)

    def _held_up(self, cause: str) -> None:
        if cause != self._error:
            log.warning("%s; trying again", cause)
        self._error = cause
        self.progress.record_blocked(cause)

    async def run(self) -> None:
        events = self._settings.events
        async with Cluster.connect(self._settings) as cluster:
            while True:
                try:
                    if topic := (await cluster.describe([events])).get(events):
                        await self._follow(cluster, topic)
                    else:
                        self._held_up(f"no worker has created the topic {events} yet")
                except FileNotFoundError:
                    log.warning("another archiver is at work on %s; one is enough", self._settings.archive)
                except (StorageError, *TRANSIENT_ERRORS) as error:
                    self._held_up(describe_error(error))
                except NextclickError as error:
                    if not (cause := transient_cause(error)):
                        raise
                    self._held_up(describe_error(cause))
                await asyncio.sleep(_RETRY_S)

    async def _resume(
        self, consumer: AIOKafkaConsumer, topic: Topic
    ) -> dict[TopicPartition, PartitionWriter]:
        """Return a writer for each partition, and seek the consumer to where its files end."""
        partitions, topic_id = sorted(consumer.assignment()), topic.id[:12]
        files = [p for p in await asyncio.to_thread(self._archive.files) if p.stream.topic_id == topic_id]
        firsts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
        newest = {file.stream.partition: file.end for file in sorted(files, key=lambda p: (p.stream, p.end))}
        with suppress(TimeoutError):  # a new leader's end offset lags briefly; that is no data loss
            async with asyncio.timeout(_LEADER_LAG_S):
                while any(newest.get(p.partition, 0) > ends[p] for p in partitions):
                    await asyncio.sleep(_RETRY_S)
                    ends = await consumer.end_offsets(partitions)
        writers = {}
        for p in partitions:
            stream, held = Stream(topic_id, 0, p.partition), range(firsts[p], ends[p])
            writers[p] = await asyncio.to_thread(PartitionWriter, self._archive, stream, files, held)
            consumer.seek(p, writers[p].written)
        return writers

    async def _open_ledger(self, cluster: Cluster) -> Ledger:
        """Claim the archive, find the folders of former names, and read all erasures."""
        settings, identity = self._settings, Identity.of(self._settings)
        await asyncio.to_thread(self._archive.ownership.claim, identity)
        topics = await topic_names(settings)
        try:
            self._maintenance.former = await asyncio.to_thread(
                former_archives, settings, self._archive, topics
            )
        except StorageError as error:  # the right to list may end at this name's folder
            log.warning("%s; the folders of former names, if any, are not swept", error)
        for archive in self._maintenance.former:
            self._erasures.merge(await asyncio.to_thread(archive.erasure_copy(None).read))
        ledger = Ledger(settings, cluster, self._erasures, [self._archive.erasure_copy(identity)])
        await ledger.load()
        return ledger

    async def _follow(self, cluster: Cluster, topic: Topic) -> None:
        """Archive the topic until it is re-created or gains partitions."""
        events, every_s = self._settings.events, self._settings.archive_every.total_seconds()
        ledger = await self._open_ledger(cluster)
        options = {"auto_offset_reset": "none", "fetch_min_bytes": 2**20, "fetch_max_wait_ms": 500}
        consumer = AIOKafkaConsumer(**client_options(self._settings), **options)
        async with consuming(consumer, [TopicPartition(events, n) for n in range(topic.partitions)]):
            writers, due_at = await self._resume(consumer, topic), 0.0
            log.info("archiving %s to %s", events, self._settings.archive)
            while True:
                for partition, records in (await consumer.getmany(timeout_ms=1000)).items():
                    await asyncio.to_thread(writers[partition].add, records, self._erasures)
                self._lag.set(
                    sum(max(0, (consumer.highwater(p) or 0) - t.written) for p, t in writers.items())
                )
                due = time.monotonic() >= due_at
                if due or sum(writer.buffered_bytes for writer in writers.values()) > _MAX_BUFFERED_BYTES:
                    if (await cluster.describe([events])).get(events) != topic:
                        return
                    await ledger.catch_up()
                    await ledger.sync()
                    await asyncio.to_thread(self._flush, writers, due)
                    due_at = time.monotonic() + every_s if due else due_at
                self._heartbeat(
                    time.time() - min(consumer.last_poll_timestamp(p) or 0 for p in writers) / 1000
                )

    def _flush(self, writers: Mapping[TopicPartition, PartitionWriter], maintain: bool) -> None:
        for writer in writers.values():
            self._clicks.inc(writer.flush(self._erasures, self._maintenance.oldest_day()))
        self._error = ""
        if maintain:
            self._maintenance.run()
