"""Files, nightly feeds and patches, through a real catalogue topic."""

import asyncio
import json
from contextlib import aclosing

import pytest

from inference.catalog.index import Catalog
from nextclick.cli.commands.catalog import run_catalog
from nextclick.cli.commands.replay import run_replay
from nextclick.runtime.catalog_feed import CatalogFeed
from nextclick.runtime.catalog_patches import send_patches
from nextclick.runtime.sending import send_changes
from nextclick.settings import Settings
from streams.catalog_records import CatalogItem, Patch
from streams.errors import NextclickError
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.follower import Follower
from streams.transport.kafka.producer import Producer
from streams.transport.one_thread import OneThread
from tests.support import topic_tools as tools
from tests.support.registry import record_of, running_registry


def after_a_restart(settings):
    async def read():
        async with Cluster.connect(settings) as cluster, aclosing(Producer(settings)) as producer:
            feed = CatalogFeed(settings, cluster, producer, catalog := Catalog(), OneThread("test"))
            async with Follower(settings, cluster, {settings.catalog_topic: feed.apply}).caught_up():
                return catalog

    return asyncio.run(read())


def test_a_nightly_feed_retires_what_it_lacks_but_not_most(site):
    settings, file = tools.settings_of(site), site.folder / "feed.csv"

    def send(*rows, force=False):
        file.write_text("\n".join(["code,group_id", *rows]))
        run_catalog(settings, file, ["item_id=code"], retire_missing=True, force=force)

    def on_sale():
        return {item.item_id for item in after_a_restart(settings).browse(9)}

    send("rug,", "mug,", "jug,", "S,hat", "L,hat")
    send("rug,", "mug,", "S,hat")
    assert on_sale() == {"rug", "mug", "hat"}
    assert after_a_restart(settings).variants.product_of("L") == "hat"
    with pytest.raises(NextclickError, match="lacks 3 of the 3 available items"):
        send("new,")
    assert on_sale() == {"rug", "mug", "hat"}
    send("new,", "hat,", force=True)
    assert on_sale() == {"new", "hat"}


def test_patches_outlast_compaction_and_a_later_record_replaces_them(site):
    topic = (settings := tools.settings_of(site)).catalog_topic
    site.create_topic(topic, 1, cleanup_policy="compact")

    async def write():
        async with aclosing(Producer(settings)) as producer:
            await send_changes(settings, producer, {name: CatalogItem(name, title="Mug") for name in "ab"})
            for patch in (("price", 1, True), ("tags", ["new"]), ("price", 2, True)):
                await send_patches(topic, [Patch(name, *patch) for name in "ab"], producer)
            await send_changes(settings, producer, {"b": CatalogItem("b", title="Cup")})

            await producer.send(topic, {0: [(b"gone", None, [])]})  # `compact` waits for it to go

    asyncio.run(write())
    tools.set_config(site, topic, tools.EAGER_COMPACTION)
    tools.compact(site, topic)
    assert sum(record.key() == b"b" for record in site.records(topic)) == 1
    catalog = after_a_restart(settings)
    assert catalog.item("a") == CatalogItem("a", title="Mug", tags=["new"], attributes={"price": 2})
    assert catalog.item("b") == CatalogItem("b", title="Cup")


def test_avro_records_and_keys(site):
    site.create_topic(topic := site.settings["catalog_topic"], 1, cleanup_policy="compact")
    key_schema, schema = record_of("Key", id="string"), record_of("Item", title="string", stock="int")
    producer = site.producer()
    with running_registry() as registry:
        for item_id, stock in (("lamp", 3), ("rug", 0), ("vase", 1), ("vase", None)):
            value = None if stock is None else registry.avro(schema, {"title": "New", "stock": stock})
            producer.produce(topic, value, registry.avro(key_schema, {"id": item_id}))
        assert producer.flush(60) == 0
        catalog = after_a_restart(
            tools.settings_of(site).model_copy(update={"schema_registry": registry.url})
        )
    assert catalog.browse(9) == [CatalogItem("lamp", title="New")]
    assert not catalog.shows("vase")


def test_replay_counts_variants_for_their_product(tmp_path):
    (tmp_path / "items.csv").write_text("id,item_group_id,stock\nS,hat,0\nL,hat,1\nR,rug,0\ncap,,1\n")
    clicks = ["bo,cap", "bo,S", "bo,R", "cy,cap", "cy,hat", "ana,cap"]
    rows = [f"{click},{1772618400 + number}" for number, click in enumerate(clicks)]
    (log := tmp_path / "log.csv").write_text("\n".join(["user_id,item_id,timestamp", *rows]))
    settings = Settings(models=str(tmp_path / "models"))
    run_replay(settings, [str(log)], None, tmp_path / "items.csv", tmp_path / "out")
    lists = [json.loads(line)["items"] for line in (tmp_path / "out").read_text().splitlines()]
    assert [item["item_id"] for item in lists[-1]] == ["hat"]
    assert "hat" not in [item["item_id"] for item in lists[1]]  # it is on screen, as S
