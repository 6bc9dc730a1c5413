import random

import pyarrow as pa
import pytest

from inference.catalog.index import Catalog
from inference.catalog.products import Products, Written, catalog_of
from offline_training.data.compact import compact
from streams.catalog_records import CatalogItem, Patch
from streams.events import make_batch


def followed(updates, batch=1):
    products = Products(catalog := Catalog())
    for first in range(0, len(updates), batch):
        catalog.apply(products.changes(updates[first : first + batch]))
    return catalog, products


def in_order(*changes):
    return [(change, Written(0, ms)) for ms, change in enumerate(changes, 1)]


def on_sale(catalog):
    return {item.item_id for item in catalog.browse(100)}


def variant(item_id, available=True):
    return CatalogItem(item_id, available, group_id="hat")


def random_history(rng):
    """Return updates in the order written, and each item as plain dictionaries say it ends up."""
    updates, items = [], {}
    for ms in range(1, 40):
        item_id, available, price = rng.choice("abcd"), rng.random() < 0.5, rng.randrange(99)
        group = rng.choice(["", "P", "Q"])
        blank = {"available": True, "group_id": "", "price": None}
        stated = {"available": available, "group_id": group, "price": price}
        if field := rng.choice([None, *stated]):
            change = Patch(item_id, field, stated[field], field == "price")
            items[item_id] = items.get(item_id, blank) | {field: stated[field]}
        else:
            change = CatalogItem(item_id, available, group_id=group, attributes={"price": price})
            items[item_id] = stated
        # Patches and records lie in different partitions, as with a producer that hashes keys its own way.
        updates.append(((item_id, field), change, Written(int(bool(field)), ms)))
    return updates, items


@pytest.mark.parametrize("seed", range(30))
def test_any_order_of_partitions_and_compaction_give_the_same_catalogue(seed):
    history, items = random_history(rng := random.Random(seed))
    compacted = sorted({update[0]: update for update in history}.values(), key=lambda update: update[2])
    for log in (history, compacted, sorted(compacted, key=lambda update: -update[2].partition)):
        catalog, products = followed([update[1:] for update in log], rng.choice([1, 5, 99]))
        assert on_sale(catalog) == {
            own["group_id"] or name for name, own in items.items() if own["available"]
        }
        assert catalog.variants.products == {
            n: own["group_id"] for n, own in items.items() if own["group_id"]
        }
        prices = {item.item_id: item.attributes.get("price") for item in products.records()}
        assert prices == {name: own["price"] for name, own in items.items()}


@pytest.mark.parametrize("withdrawal", [CatalogItem("hat", False), Patch("hat", "available", False)])
def test_withdrawing_a_product_lasts_until_a_variant_is_written_again(withdrawal):
    assert on_sale(followed(in_order(variant("S"), withdrawal))[0]) == set()
    assert on_sale(followed(in_order(variant("S"), withdrawal, variant("S")))[0]) == {"hat"}


def test_a_product_follows_its_variants_and_keeps_its_own_title():
    assert followed(in_order(variant("S"), CatalogItem("hat", True, "Hat")))[0].browse(9)[0].title == "Hat"
    assert on_sale(followed(in_order(CatalogItem("hat"), variant("S", False)))[0]) == set()
    assert on_sale(followed(in_order(variant("hat"), variant("S", False)))[0]) == {"hat"}


def test_a_patch_that_outlives_its_tombstone_does_not_bring_the_item_back():
    catalog, products = followed(in_order(Patch("a", "available", True), Patch("b", "available", True)))
    catalog.apply(products.deletions([("a", Written(0, 5)), ("b", Written(0, 1))]))
    assert on_sale(catalog) == {"b"}


def test_events_count_for_the_product():
    batch = make_batch(4, item_id=["S", "hat", "", "rug"])
    variants = catalog_of([variant("S")]).variants
    for events in (batch, table := pa.Table.from_batches([batch[:1], batch[1:]]), compact(table)):
        assert (mapped := variants.to_products(events)).schema == events.schema
        assert mapped["item_id"].to_pylist() == ["hat", "hat", "", "rug"]
    assert Catalog().variants.to_products(batch) is batch


def test_a_sold_out_record_outlasts_later_variants():
    history = [CatalogItem("hat", False, "Hat"), variant("S")]
    assert on_sale(followed(in_order(*history))[0]) == set()
    assert on_sale(followed(in_order(*history, Patch("hat", "available", True)))[0]) == {"hat"}


def test_the_largest_group_is_logged(caplog):
    with caplog.at_level("INFO", "nextclick"):
        catalog_of([CatalogItem("1", group_id="rug"), variant("S"), variant("L")])
    assert "3 variants; the largest group is 'hat', with 2" in caplog.text
