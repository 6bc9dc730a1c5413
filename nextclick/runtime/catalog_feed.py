"""Applying the catalogue topic to the catalogue in memory, and writing markers for its deletions."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache

from aiokafka import ConsumerRecord
from aiokafka.errors import TopicAuthorizationFailedError

from inference.catalog.index import Catalog, Changes, changes_of
from inference.catalog.products import Products, Update, Written
from nextclick.runtime.catalog_patches import PATCH_PREFIX, read_patch
from nextclick.runtime.deletion_markers import (
    KEY_PREFIX,
    Deletions,
    apply_markers,
    marker_messages,
    read_marker,
)
from nextclick.settings import Settings
from streams.catalog.reader import CatalogReader
from streams.catalog_records import CatalogItem, checked_id
from streams.schemas.decoder import SchemaDecoder
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.producer import Producer
from streams.transport.one_thread import OneThread

log = logging.getLogger("nextclick")

_MARK_EVERY_S = 1.0


def catalog_reader(settings: Settings) -> CatalogReader:
    return _reader(tuple(settings.catalog_field.items()), settings.field.get("item_id", ""))


@lru_cache(8)
def _reader(given: tuple[tuple[str, str], ...], click_item: str) -> CatalogReader:
    return CatalogReader(dict(given), "" if click_item.isdecimal() else click_item)


def _changes_of_markers(markers: Deletions) -> Changes:
    items = [CatalogItem(item_id, available=False) for _, item_id in markers]
    return changes_of(items, [(partition, deleted_ms) for (partition, _), deleted_ms in markers.items()])


class CatalogFeed:
    def __init__(
        self, settings: Settings, cluster: Cluster, producer: Producer, catalog: Catalog, thread: OneThread
    ) -> None:
        self._topic = settings.catalog_topic
        self._cluster = cluster
        self._producer = producer
        self._catalog = catalog
        self._thread = thread
        self._unmarked: Deletions = {}
        self._reader, self._schemas = catalog_reader(settings), SchemaDecoder(settings)
        self.products = Products(catalog)

    def _changes(self, records: Sequence[ConsumerRecord]) -> tuple[Changes, Deletions, Deletions]:
        """Return the changes, and the deletions of the tombstones and of the markers among the records."""
        updates: list[Update] = []
        errors = []
        tombstones: Deletions = {}
        markers: Deletions = {}
        for record in records:
            key, value, written = record.key or b"", record.value, Written(record.partition, record.timestamp)
            try:
                if not key.startswith((KEY_PREFIX, PATCH_PREFIX)):
                    item = self._reader.change(key, value, self._schemas.as_json)
                    updates.append((item, written))
                    if value is None:
                        tombstones[record.partition, item.item_id] = record.timestamp
                elif value is not None and key.startswith(PATCH_PREFIX):
                    updates.append((read_patch(value), written))
                elif value is not None:
                    marker = read_marker(value)
                    markers[record.partition, checked_id(marker.deleted_item)] = marker.deleted_ms
            except (ValueError, RecursionError) as error:
                errors.append(f"{record.topic} partition {record.partition} offset {record.offset}: {error}")
        if errors:
            log.warning("skipped %d catalogue records; the first is %s", len(errors), errors[0])
        return self.products.changes(updates), tombstones, markers

    async def apply(self, records: Sequence[ConsumerRecord]) -> None:
        changes, tombstones, markers = await asyncio.to_thread(self._changes, records)
        await self._thread.call(self._catalog.apply, changes)
        self._unmarked |= tombstones
        if markers:
            changes = await asyncio.to_thread(_changes_of_markers, markers)
            await self._thread.call(apply_markers, self._catalog, changes)
            deleted = [(item_id, Written(partition, ms)) for (partition, item_id), ms in markers.items()]
            changes = await asyncio.to_thread(self.products.deletions, deleted)
            await self._thread.call(self._catalog.apply, changes)
            self._note_marked(markers)

    def _note_marked(self, markers: Deletions) -> None:
        for place, deleted_ms in markers.items():
            if self._unmarked.get(place) == deleted_ms:
                del self._unmarked[place]

    async def mark_deletions(self) -> None:
        """Write a marker for each tombstone that has none, unless the topic keeps tombstones for years."""
        if not (deletions := dict(self._unmarked)):
            return
        if not await self._cluster.keeps_tombstones(self._topic):
            count = await self._producer.partitions(self._topic)  # a re-created topic may have fewer
            await self._producer.send(
                self._topic, {p: own for p, own in marker_messages(deletions).items() if p < count}
            )
        self._note_marked(deletions)

    async def follow(self, report: Callable[[Exception], Awaitable[None]]) -> None:
        """Write markers until cancelled. Start after the topic is read, or old markers are written again."""
        while True:
            try:
                await self.mark_deletions()
            except TopicAuthorizationFailedError:
                log.error(
                    "deleted items return once Kafka drops their tombstones; allow Write on %s", self._topic
                )
                return
            except Exception as error:
                await report(error)
            await asyncio.sleep(_MARK_EVERY_S)
