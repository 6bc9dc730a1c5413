"""`nextclick catalog`: a file of items, onto the catalogue topic."""

from collections.abc import Mapping
from contextlib import aclosing
from pathlib import Path

import msgspec
import pyarrow as pa
import uvloop
from aiokafka.errors import MessageSizeTooLargeError

from inference.catalog.index import Catalog, changes_of
from nextclick.runtime.topics import topic_configs
from nextclick.settings import Settings
from offline_training.readers.catalog_files import read_catalog
from streams.catalog_records import CatalogItem, checked_id
from streams.errors import NextclickError
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.producer import Producer


async def send_changes(
    settings: Settings, producer: Producer, changes: Mapping[str, CatalogItem | None]
) -> None:
    """Deliver each item's record. None deletes: it sends an unavailable blank, as tombstones expire."""
    try:
        keys = pa.array(list(map(checked_id, changes)), pa.string())
    except ValueError as error:
        raise NextclickError(str(error)) from None
    items = (item or CatalogItem(item_id, available=False) for item_id, item in changes.items())
    try:
        await producer.send_keyed(settings.catalog_topic, keys, list(map(msgspec.json.encode, items)))
    except MessageSizeTooLargeError as error:
        raise NextclickError(f"{error.args[0]}; shorten the item, or raise the topic's limit") from None


def catalog_from(path: Path | None, settings: Settings) -> Catalog:
    """Return the catalogue of a file, for commands that run with no server."""
    catalog = Catalog(settings.only_listed)
    if path:
        catalog.apply(changes_of(read_catalog(path)))
    return catalog


def run_catalog(settings: Settings, file: Path) -> None:
    items = {item.item_id: item for item in read_catalog(file)}

    async def send() -> None:
        async with Cluster.connect(settings) as cluster, aclosing(Producer(settings)) as producer:
            await cluster.ensure(topic_configs(settings, settings.catalog_topic))
            await send_changes(settings, producer, items)

    uvloop.run(send())
    unavailable = sum(not item.available for item in items.values())
    print(f"sent {len(items):,} items to {settings.catalog_topic}, {unavailable:,} of them unavailable")
