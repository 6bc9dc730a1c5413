"""Applies the catalogue topic's records to the catalogue in memory."""

import asyncio
import logging
from collections.abc import Sequence

from aiokafka import ConsumerRecord

from inference.catalog import Catalog, Changes, changes_of
from nextclick.settings import Settings
from streams.catalog_records import change_of
from streams.transport.cluster import Cluster
from streams.transport.one_thread import OneThread
from streams.transport.outbox import Outbox

log = logging.getLogger("nextclick")


def _catalog_changes(records: Sequence[ConsumerRecord]) -> Changes:
    items, written, faults = [], [], []
    for record in records:
        try:
            items.append(change_of(record.key, record.value))
            written.append((record.partition, record.timestamp))
        except ValueError as error:
            faults.append(f"{record.topic} partition {record.partition} offset {record.offset}: {error}")
    if faults:
        log.warning("skipped %d catalogue records; the first is %s", len(faults), faults[0])
    return changes_of(items, written)


class CatalogFeed:
    def __init__(
        self, settings: Settings, cluster: Cluster, outbox: Outbox, catalog: Catalog, thread: OneThread
    ) -> None:
        self._catalog = catalog
        self._thread = thread

    async def apply(self, records: Sequence[ConsumerRecord]) -> None:
        await self._thread.call(self._catalog.apply, await asyncio.to_thread(_catalog_changes, records))
