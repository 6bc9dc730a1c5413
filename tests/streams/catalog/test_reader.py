"""A record means the same on the topic, in a file and in a request."""

import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offline_training.readers.catalog_files import read_catalog
from streams.catalog.reader import CatalogReader
from streams.catalog_records import CatalogItem, Patch

SOLD_OUT = CatalogItem("7", False, "Mug", ["cups", "sale"], ["blue"])
change_of = CatalogReader().change


def item_of(record):
    return CatalogReader().record(record).item()


def unread_keys(record):
    return CatalogReader().record(record).unread_keys(item_of(record))


@pytest.mark.parametrize(
    "record",
    [
        {"sku": 7, "in_stock": False, "name": "Mug", "category": "cups|sale", "keywords": "blue"},
        {
            "product_id": "7",
            "availability": "out of stock",
            "title": "Mug",
            "genres": "cups;sale",
            "tag": "blue",
        },
        {"id": 7, "available": None, "stock": 0, "title": "Mug", "category": "cups|sale", "tags": ["blue"]},
        {"payload": {"id": 7.0, "stock": "0", "name": "Mug", "categories": ["cups", "sale"], "tags": "blue"}},
    ],
)
def test_every_source_reads_a_record_alike(tmp_path, record):
    (tmp_path / "items").write_text(text := json.dumps(record))
    assert [item_of(record), change_of(b"7", text.encode()), *read_catalog(tmp_path / "items")] == [
        SOLD_OUT
    ] * 3
    assert unread_keys(record) == []


def test_half_an_emoji_does_not_lose_the_item(tmp_path):
    (tmp_path / "items").write_bytes(text := rb'{"id": "a", "stock": 0, "title": "Mug \ud83d"}')
    assert [change_of(b"a", text)] == read_catalog(tmp_path / "items")
    assert change_of(b"a", text).title.startswith("Mug")


def test_a_key_is_not_read_when_the_record_has_its_id():
    assert change_of(b'"3" x 5"', json.dumps({"item_id": '"3" x 5"'}).encode()).item_id == '"3" x 5"'


def test_other_keys_are_typed_attributes():
    record = {
        "id": 7,
        "available": True,
        "stock": 0,
        "Sale price": "4.50 EUR",
        "sizes": ["S", 4],
        "new": True,
    }
    record |= {"maker": {"land": "DE"}, "attributes": {"zip": "10115"}, "none": None, "html": "x" * 401}
    assert item_of(record).attributes == {
        **{"stock": 0, "sale_price": 4.5, "currency": "EUR", "sizes": ["S", 4], "new": True},
        **{"maker_land": "DE", "zip": "10115"},
    }
    assert unread_keys(record) == ["html"]


@pytest.mark.parametrize(
    ("text", "price"),
    [("1,200.25", 1200.25), ("1.200,25 €", 1200.25), ("$19", 19), ("29.0000", 29), ("1,200", "1,200")],
)
def test_a_price_is_a_number_unless_it_is_ambiguous(text, price):
    assert item_of({"id": 7, "price": text}).attributes == {"price": price}


def test_attributes_fit_a_kilobyte_and_the_main_ones_stay():
    record = {"id": 7} | {f"note_{n}": "x" * 50 for n in range(2000)} | {"image": "y" * 300}
    kept = item_of(record).attributes
    assert 900 < len(msgspec.json.encode(kept)) <= 1024
    assert kept["image"] == "y" * 300
    assert len(unread_keys(record)) == 2001 - len(kept)


def test_a_mapping_names_nested_keys_and_leaves_our_own_records_alone():
    reader = CatalogReader({"item_id": "ref.code", "available": "shelf.count", "title": ""})
    record = {"id": 1, "ref": {"code": "a"}, "shelf": {"count": 0}, "name": "Mug"}
    item = reader.change(b"1", json.dumps(record).encode())
    assert item == CatalogItem("a", False, attributes={"id": 1, "name": "Mug"})
    own = CatalogItem("b", False, "Cup", group_id="cups", attributes={"title": "x", "price": 2.5})
    assert reader.change(b"b", msgspec.json.encode(own)) == own


def test_the_clicks_name_for_an_item_is_the_last_choice():
    reader = CatalogReader(click_item="code")
    assert [reader.record(r).item().item_id for r in ({"id": 1, "code": 2}, {"code": 2})] == ["1", "2"]


@pytest.mark.parametrize(("word", "available"), [("LimitedAvailability", True), ("SoldOut", False)])
def test_schema_org(word, available):
    offers = [{"availability": "http://schema.org/OutOfStock", "price": "3.00"}]
    offers += [{"availability": f"https://schema.org/{word}", "price": "3.00"}]
    item = item_of({"@type": "Product", "sku": "a", "name": "Mug", "brand": {"name": "Oy"}, "offers": offers})
    assert item == CatalogItem("a", available, "Mug", attributes={"brand": "Oy", "price": 3.0})


def test_debeziums_keys_changes_and_deletes():
    records = [
        (b'{"id":"lamp"}', b'{"id":"lamp","name":"Brass lamp","stock":3}'),
        (b'{"id":"rug"}', b'{"id":"rug","name":"Wool rug","stock":0}'),
        (b'{"id":"vase"}', b"null"),
        (b'{"id":"mug"}', b'{"before":{"id":"mug","stock":2},"after":{"id":"mug","stock":0},"op":"u"}'),
        (b"pot", b'{"id":"pot","name":"Clay pot","stock":4,"__deleted":"true"}'),
        (b'{"shop":1,"sku":"jug"}', None),
    ]
    found = {item.item_id: item.available for item in (change_of(*record) for record in records)}
    assert found == dict.fromkeys(["rug", "vase", "mug", "pot", "jug"], False) | {"lamp": True}


KEYS = st.sampled_from(
    [
        *CatalogItem.__struct_fields__,
        "",
        "id",
        "sku",
        "price",
        "offers",
        "payload",
        "handle",
        "variant_sku",
        "qty",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(KEYS, VALUES, max_size=5))
def test_any_record_is_refused_or_reads_back_the_same_from_the_topic(record):
    item = None
    with suppress(ValueError):
        item = change_of(b"a", json.dumps(record).encode())
    if item:
        assert change_of(item.item_id.encode(), msgspec.json.encode(item)) == item


def test_a_patch_holds_only_what_is_named():
    assert CatalogReader().record({"sku": "a", "tags": None, "price": 3, "brand": None}).patches() == [
        Patch("a", "tags", []),
        Patch("a", "brand", None, True),
        Patch("a", "price", 3, True),
    ]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"has_stock": 0}, "'has_stock' is not read"),
        ({"avaliable": False}, "'avaliable' is not read"),
        ({"available": None, "soldOut": True}, "'soldOut' is not read"),
        ({"title": ["Mug"]}, "title is a list"),
        ({"categories": [{"name": "cups"}]}, "categories is an object"),
    ],
)
def test_what_would_be_lost_is_named(more, cause):
    with pytest.raises(ValueError, match=cause):
        unread_keys({"item_id": "7"} | more)


@pytest.mark.parametrize("group", ["NULL", "null", "\\N", "nan", "-1", -1, -1.0, 0, [1, 2], True, "x" * 9999])
def test_a_placeholder_or_a_value_that_is_no_id_names_no_group(group):
    item = item_of({"item_id": "a", "available": False, "group_id": group})
    assert (item.group_id, item.available) == ("", False)


def test_a_nested_group_is_read_only_if_it_is_named():
    record = {"item_id": "a", "group": {"id": 7}}
    assert item_of(record).group_id == item_of({"item_id": "a", "group.id": 7}).group_id == ""
    assert CatalogReader({"group_id": "group.id"}).record(record).item().group_id == "7"
    assert item_of({"sku": "a", "isVariantOf": {"productGroupID": "p"}}).group_id == "p"


@pytest.mark.parametrize(
    "record",
    [
        {"item_id": "123", "handle": "lamp", "variant_sku": "L", "inventory_tracker": ""},
        {"item_id": "123", "sku": "L", "product_online": 1},
        {"product_id": "123", "sku": "L", "product_online": 1, "qty": 5},
        {"sku": "123", "url_handle": "lamp", "title": "Lamp", "inventory_quantity": 5},
        {"id": "1", "type": "book", "sku": "123", "name": "A", "parent": "Fiction", "published": 1999},
    ],
)
def test_a_likeness_to_a_shops_export_changes_neither_id_nor_availability(record):
    item = item_of(record | {"available": False})
    assert (item.item_id, item.available, item.group_id) == ("123", False, "")


def test_a_negative_inventory_states_nothing():
    stocks = [{"inventory": -1}, {"qty": "-1"}, {"inventory": 0}, {"stock": -1}]
    assert [item_of({"id": 7} | stock).available for stock in stocks] == [True, True, False, False]
    assert unread_keys({"id": 7, "inventory": -1}) == []
