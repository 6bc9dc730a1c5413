"""`nextclick catalog`: send a file of items to the catalogue topic."""

from contextlib import aclosing
from pathlib import Path

import uvloop

from inference.catalog.index import Catalog, changes_of
from nextclick.runtime.sending import send_changes
from nextclick.runtime.topics import topic_configs
from nextclick.settings import Settings
from offline_training.readers.catalog_files import read_catalog
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.producer import Producer


def catalog_from(path: Path | None, settings: Settings) -> Catalog:
    """Load a catalogue from a file, for commands that run with no server. With no path, it is empty."""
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
