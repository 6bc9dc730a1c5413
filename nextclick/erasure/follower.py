"""Keeping the ledger of erasures complete in three places: memory, its topic and its file copies."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress

import msgspec
from aiokafka import ConsumerRecord, TopicPartition

from nextclick.erasure.former_names import IDENTITY_HEADER, former_ledgers, transient_cause
from nextclick.settings import Settings
from streams.erasure.file_copy import ErasureCopy
from streams.erasure.ledger import Entries, Erasures, additions, hex_key, parse_entries
from streams.storage.files import Storage, StorageError
from streams.storage.ownership import Identity
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.producer import Producer
from streams.transport.kafka.scan import scanning

log = logging.getLogger("nextclick")

_SYNC_EVERY_S = 2.0
_RETRY_COPY_S = 60.0
_COPY_SHARE = 0.01  # the largest share of a core spent comparing the copies with the ledger
_IN_FLIGHT_S = 60.0  # an erasure reaches the events topic first; wait this long for its ledger record


def models_copy(settings: Settings, identity: Identity | None) -> ErasureCopy:
    return ErasureCopy(Storage(settings.models, "models"), "erasures", identity)


def headers_of(identity: Identity) -> list[tuple[str, bytes]]:
    return [(IDENTITY_HEADER, msgspec.json.encode(msgspec.structs.replace(identity, kafka=())))]


def _entries_in(records: Sequence[ConsumerRecord]) -> Entries:
    return parse_entries((record.key, record.value) for record in records)


class Ledger:
    """Merges the topic, former names' topics and `copies` into `erasures`, and restores what is lost."""

    def __init__(
        self, settings: Settings, cluster: Cluster, erasures: Erasures, copies: Sequence[ErasureCopy]
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._erasures = erasures
        self._copies = copies
        self._topic_id = ""
        self._positions: dict[TopicPartition, int] = {}
        self._held: Entries = {}  # the entries that the topic is known to hold
        self._published = self._copied = -1  # the number of changes when each was last complete
        self._publish_at = self._copy_at = 0.0
        self._copy_failure = ""

    async def load(self) -> None:
        """Read everything once, and write nothing."""
        for copy in self._copies:
            with suppress(StorageError):  # `sync` reports it, and tries again
                self._erasures.merge(await asyncio.to_thread(copy.read))
        for topic in await former_ledgers(self._settings, self._cluster):
            async with scanning(self._settings, self._cluster, topic) as scanner:
                for partition in scanner.spans:
                    async for records in scanner.read(partition, 0):
                        self._erasures.merge(_entries_in(records))
        await self.catch_up()

    async def apply(self, records: Sequence[ConsumerRecord], /) -> None:
        """Merge records of the erasures topic."""
        self._erasures.merge(entries := _entries_in(records))
        self._held |= additions(self._held, entries)

    async def catch_up(self) -> None:
        """Read the topic to its end, and from its start if it has been re-created."""
        if not await self._cluster.describe([self._settings.erasures]):
            return
        async with scanning(self._settings, self._cluster, self._settings.erasures) as scanner:
            truncated = any(self._positions.get(p, 0) > span.stop for p, span in scanner.spans.items())
            if truncated or scanner.topic.id != self._topic_id:
                self._topic_id, self._positions, self._held = "", {}, {}
                self._published, self._publish_at = -1, 0.0
            for partition, span in scanner.spans.items():
                async for records in scanner.read(partition, self._positions.get(partition, 0)):
                    await self.apply(records)
                self._positions[partition] = span.stop
            self._topic_id = scanner.topic.id

    async def sync(self) -> None:
        """Write to the copies and to the topic whatever each lacks."""
        if self._copied != len(self._erasures.changes) and time.monotonic() >= self._copy_at:
            await asyncio.to_thread(self._write_copies)
        name = self._settings.erasures
        if not (topic := (await self._cluster.describe([name])).get(name)):
            return
        if topic.id != self._topic_id:
            await self.catch_up()
        if self._published != len(self._erasures.changes) and time.monotonic() >= self._publish_at:
            await self._publish()

    def _write_copies(self) -> None:
        changes, failure, started = len(self._erasures.changes), "", time.thread_time()
        for copy in self._copies:
            try:
                self._erasures.merge(copy.read())
                copy.write(self._erasures.entries())
            except StorageError as error:
                failure = str(error)
        if not failure:
            self._copied = changes
        elif not self._copy_failure:
            log.info(
                "the erasures are not copied, which is as it should be for a read-only store: %s", failure
            )
        pause_s = _RETRY_COPY_S if failure else (time.thread_time() - started) / _COPY_SHARE
        self._copy_failure, self._copy_at = failure, time.monotonic() + min(pause_s, _RETRY_COPY_S)

    async def _publish(self) -> None:
        """Produce the entries that the topic lacks, after allowing time for records in flight."""
        changes = len(self._erasures.changes)
        lacking = additions(self._held, self._erasures.entries(max(self._published, 0)))
        if lacking and not self._publish_at and self._published >= 0:
            self._publish_at = time.monotonic() + _IN_FLIGHT_S
            return
        if lacking:
            headers = headers_of(Identity.of(self._settings))
            async with aclosing(Producer(self._settings)) as producer:
                records = ((hex_key(visitor), value, headers) for visitor, value in lacking.items())
                await producer.send(self._settings.erasures, {0: records})
            self._held |= additions(self._held, lacking)
            log.info("added %d earlier erasures to %s", len(lacking), self._settings.erasures)
        self._published, self._publish_at = changes, 0.0

    async def keep_synced(self, report: Callable[[Exception], Awaitable[None]]) -> None:
        """Call `sync` every few seconds until cancelled, and pass its errors to `report`."""
        while True:
            await asyncio.sleep(_SYNC_EVERY_S)
            try:
                await self.sync()
            except Exception as error:
                await report(transient_cause(error) or error)
