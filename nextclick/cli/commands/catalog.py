"""`nextclick catalog`: send a file of items to the catalogue topic."""

from collections.abc import Mapping, Sequence
from contextlib import aclosing
from pathlib import Path

import uvloop

from inference.catalog.index import Catalog
from inference.catalog.products import Products, catalog_of
from nextclick.runtime.catalog_feed import CatalogFeed, catalog_reader
from nextclick.runtime.sending import send_changes
from nextclick.runtime.topics import topic_configs
from nextclick.settings import Settings, load_settings
from offline_training.readers.catalog_files import read_catalog
from streams.catalog_records import CatalogItem
from streams.errors import NextclickError
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.follower import Follower
from streams.transport.kafka.producer import Producer
from streams.transport.one_thread import OneThread


def catalog_from(path: Path | None, settings: Settings) -> Catalog:
    """Load a catalogue from a file, for commands that run with no server. With no path, it is empty."""
    if path is None:
        return Catalog(settings.only_listed)
    return catalog_of(read_catalog(path, catalog_reader(settings)), settings.only_listed)


async def read_topic(settings: Settings, cluster: Cluster, producer: Producer, catalog: Catalog) -> Products:
    """Read the catalogue topic, if there is one, into `catalog`."""
    feed = CatalogFeed(settings, cluster, producer, catalog, OneThread("catalog"))
    if await cluster.describe([settings.catalog_topic]):
        async with Follower(settings, cluster, {settings.catalog_topic: feed.apply}).caught_up():
            pass
    return feed.products


def _retired(
    records: Sequence[CatalogItem], listed: Mapping[str, CatalogItem], force: bool
) -> dict[str, CatalogItem]:
    """Return an unavailable record for each item that is not listed. A variant stays in its product."""
    products = {item.group_id for item in listed.values()}
    missing = [item for item in records if item.item_id not in listed and item.item_id not in products]
    on_sale, total = [item for item in missing if item.available], sum(item.available for item in records)
    if 2 * len(on_sale) > total and not force:
        raise NextclickError(
            f"the file lacks {len(on_sale):,} of the {total:,} available items, such as "
            f"{on_sale[0].item_id!r}, so nothing was sent; if it is complete, add --force"
        )
    changes = {item.item_id: CatalogItem(item.item_id, False, group_id=item.group_id) for item in on_sale}
    # A product that is now listed without variants would otherwise stay sold out with its old ones.
    released = [item.item_id for item in missing if item.group_id in listed and item.group_id not in products]
    return changes | {item_id: CatalogItem(item_id, False) for item_id in released}


def run_catalog(
    settings: Settings, file: Path, fields: Sequence[str] | None, retire_missing: bool, force: bool
) -> None:
    if force and not retire_missing:
        raise NextclickError("--force applies only to --retire-missing; give both, or neither")
    given = load_settings({"catalog_field": ",".join(fields)}).catalog_field if fields else {}
    # The topic is read as the workers read it, so --field applies to the file alone.
    for_file = settings.model_copy(update={"catalog_field": settings.catalog_field | given})
    items = {item.item_id: item for item in read_catalog(file, catalog_reader(for_file))}

    async def send() -> int:
        async with Cluster.connect(settings) as cluster, aclosing(Producer(settings)) as producer:
            await cluster.ensure(topic_configs(settings, settings.catalog_topic))
            records: list[CatalogItem] = []
            if retire_missing:
                records += (await read_topic(settings, cluster, producer, Catalog())).records()
            gone = _retired(records, items, force)
            await send_changes(settings, producer, items | gone)
            return len(gone)

    count = uvloop.run(send())
    unavailable = sum(not item.available for item in items.values())
    print(f"sent {len(items):,} items to {settings.catalog_topic}, {unavailable:,} of them unavailable")
    if retire_missing:
        print(f"retired {count:,} items that the file does not list")
