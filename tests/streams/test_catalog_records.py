"""A record means the same on the topic, in a file and in a request."""

import json

import pytest

from offline_training.readers.catalog_files import read_catalog
from streams.catalog_records import CatalogItem, change_of, item_of, unread_keys

SOLD_OUT = CatalogItem("7", False, "Mug", ["cups", "sale"], ["blue"])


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


def test_a_key_is_not_read_when_the_record_has_its_id():
    assert change_of(b'"3" x 5"', json.dumps({"item_id": '"3" x 5"'}).encode()).item_id == '"3" x 5"'


def test_keys_that_are_no_field_or_a_second_name_are_unread():
    record = {"item_id": "7", "available": True, "stock": 0, "stock_room": "B", "price": 4}
    assert unread_keys(record) == ["stock", "stock_room", "price"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"is_in_stock": 0}, "'is_in_stock' is not read"),
        ({"avaliable": False}, "'avaliable' is not read"),
        ({"available": None, "soldOut": True}, "'soldOut' is not read"),
        ({"title": ["Mug"]}, "title is a list"),
        ({"categories": [{"name": "cups"}]}, "categories is an object"),
    ],
)
def test_what_would_be_lost_is_named(more, cause):
    with pytest.raises(ValueError, match=cause):
        unread_keys({"item_id": "7"} | more)
