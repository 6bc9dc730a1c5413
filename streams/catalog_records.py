"""Read a catalogue item from a record of a topic, a file or an HTTP request."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from streams.clicks.columns import id_text, text_problem
from streams.clicks.mapping import plain_name
from streams.clicks.rejects import shown
from streams.events import MAX_ID_BYTES

MAX_TITLE, MAX_LABEL, MAX_LABELS = 1000, 200, 50  # characters, characters, and categories or tags

Labels = Annotated[list[Annotated[str, Meta(max_length=MAX_LABEL)]], Meta(max_length=MAX_LABELS)]

_NAMES = {  # best first
    "item_id": "itemid productid sku skuid articleid movieid contentid id item",
    "available": "available instock isavailable availability stock",
    "title": "title name productname itemname headline",
    "categories": "categories category categorycode genres genre categoryid section",
    "tags": "tags tag keywords",
}
_FIELD_AND_RANK = {
    name: (field, rank) for field, names in _NAMES.items() for rank, name in enumerate(names.split())
}
_AVAILABILITY_WORDS = dict.fromkeys(
    ("true", "t", "yes", "y", "instock", "available", "preorder", "backorder"), True
)
_AVAILABILITY_WORDS |= dict.fromkeys(
    ("false", "f", "no", "n", "outofstock", "soldout", "unavailable", "discontinued"), False
)
_BLANKS = (None, "")
_STOCK_WORDS = re.compile("stock|avail|soldout|inventory|discontinued")

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class CatalogItem(msgspec.Struct, gc=False):
    item_id: Annotated[str, Meta(min_length=1, max_length=MAX_ID_BYTES)]
    available: bool = True
    title: Annotated[str, Meta(max_length=MAX_TITLE)] = ""
    categories: Labels = []
    tags: Labels = []


@lru_cache(256)
def fields_among(names: tuple[str, ...]) -> dict[str, str]:
    """Return the key or column that holds each field."""
    known = sorted(
        (_FIELD_AND_RANK[plain], name) for name in names if (plain := plain_name(name)) in _FIELD_AND_RANK
    )
    return {field: name for (field, _), name in reversed(known)}


def checked_id(value: object) -> str:
    """Return an item id as text, or raise ValueError."""
    text = id_text(value)
    if isinstance(text, ValueError):
        raise ValueError(f"item_id {text}")
    if cause := text_problem(text, MAX_ID_BYTES) if text.strip() else "is missing":
        raise ValueError(f"item_id {cause}")
    return text


def _is_available(value: Any) -> bool:
    """Read a boolean, a word such as "in stock", or a stock count. A blank means available."""
    if value is None or isinstance(value, bool) or not (text := str(value).strip()):
        return value is not False
    if plain_name(text) in _AVAILABILITY_WORDS:
        return _AVAILABILITY_WORDS[plain_name(text)]
    if re.fullmatch(r"-?\d+([.,]\d+)?", text):
        return float(text.replace(",", ".")) > 0
    raise ValueError(f"available is {shown(value)}; write true or false")


def _labels(value: Any) -> list[str]:
    """Read categories or tags from a list, or from text separated by | or a semicolon."""
    if isinstance(value, str) and re.fullmatch(r"\s*\[.*]\s*", value):  # a list that was written into a cell
        value = re.findall(r"""["']([^"']*)["']""", value)
    values = (
        value if isinstance(value, list) else re.split("[|;]", value) if isinstance(value, str) else [value]
    )
    texts = [text.strip()[:MAX_LABEL] for text in map(id_text, values) if isinstance(text, str)]
    return list(dict.fromkeys(filter(None, texts)))[:MAX_LABELS]


def _locate_fields(record: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, str]]:
    """Return the object that holds the item, and the key of each of its fields."""
    payload = record.get("payload")  # Kafka Connect's envelope
    if isinstance(payload, dict) and fields_among(tuple(payload)):
        record = payload
    fields = fields_among(tuple(record))
    if "available" in fields and record[fields["available"]] in _BLANKS:  # a blank must not hide stock 0
        filled = fields_among(tuple(name for name, value in record.items() if value not in _BLANKS))
        fields = fields | {"available": filled.get("available", fields["available"])}
    return record, fields


def item_of(record: Mapping[str, Any], key: bytes | None = None) -> CatalogItem:
    """Return the record's item, or raise ValueError. Titles and labels over their limits are truncated.

    `key`, the Kafka key, is the id unless the record has a key spelt exactly `item_id`.
    """
    record, fields = _locate_fields(record)
    if not fields:
        raise ValueError("the record has none of item_id, available, title, categories and tags")
    found = {field: record[name] for field, name in fields.items()}
    title = id_text(found.get("title"))
    return CatalogItem(
        checked_id(("item_id" not in record and _id_in_key(key)) or found.get("item_id")),
        _is_available(found.get("available")),
        title.strip()[:MAX_TITLE] if isinstance(title, str) else "",
        _labels(found.get("categories")),
        _labels(found.get("tags")),
    )


def unread_keys(record: Mapping[str, Any]) -> list[str]:
    """Return the keys that `item_of` ignores. Raise ValueError if it would lose data meant for a field."""
    record, fields = _locate_fields(record)
    for field in fields.keys() & {"title", "categories", "tags"}:
        value = record[fields[field]]
        for entry in value if isinstance(value, list) and field != "title" else [value]:
            if isinstance(text := id_text(entry), ValueError):
                raise ValueError(f"{fields[field]} {text}")
    unread = [name for name, value in record.items() if value not in _BLANKS and name not in fields.values()]
    unstated = "available" not in fields or record[fields["available"]] in _BLANKS
    if unstated and (name := next(filter(_suggests_availability, unread), None)):
        raise ValueError(
            f"{shown(name)} is not read, so the item would be on sale; add available: true or false"
        )
    return unread


@lru_cache(256)
def _suggests_availability(name: str) -> bool:
    plain = plain_name(name)
    return bool(_STOCK_WORDS.search(plain) or get_close_matches(plain, _NAMES["available"].split(), 1, 0.8))


def _id_in_key(key: bytes | None) -> str | bytes | None:
    quoted = key and len(key) > 1 and key[:1] == key[-1:] == b'"'  # as a JSON serialiser writes it
    return msgspec.json.decode(key, type=str) if key and quoted else key


def change_of(key: bytes | None, value: bytes | None) -> CatalogItem:
    """Read a record of the catalogue topic, or raise ValueError. A tombstone makes the item unavailable."""
    if value is None:
        return CatalogItem(checked_id(_id_in_key(key)), available=False)
    try:
        return item_of(_decode_object(value), key)
    except RecursionError:
        raise ValueError("the record is nested too deeply") from None
