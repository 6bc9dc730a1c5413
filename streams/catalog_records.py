"""A catalogue record, and how one is read from whatever a shop's systems write."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from streams.clicks.cells import flaw, id_text
from streams.clicks.faults import shown
from streams.clicks.mapping import plain_name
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
_MEANINGS = {
    name: (field, rank) for field, names in _NAMES.items() for rank, name in enumerate(names.split())
}
_WORDS = dict.fromkeys(("true", "t", "yes", "y", "instock", "available", "preorder", "backorder"), True)
_WORDS |= dict.fromkeys(
    ("false", "f", "no", "n", "outofstock", "soldout", "unavailable", "discontinued"), False
)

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
    known = sorted((_MEANINGS[plain], name) for name in names if (plain := plain_name(name)) in _MEANINGS)
    return {field: name for (field, _), name in reversed(known)}


def checked_id(value: object) -> str:
    text = id_text(value)
    if (
        cause := str(text)
        if not isinstance(text, str)
        else flaw(text, MAX_ID_BYTES)
        if text.strip()
        else "is missing"
    ):
        raise ValueError(f"item_id {cause}")
    return str(text)


def _is_available(value: Any) -> bool:
    """A number is a stock count."""
    if value is None or isinstance(value, bool) or not (text := str(value).strip()):
        return value is not False
    if plain_name(text) in _WORDS:
        return _WORDS[plain_name(text)]
    if re.fullmatch(r"-?\d+([.,]\d+)?", text):
        return float(text.replace(",", ".")) > 0
    raise ValueError(f"available is {shown(value)}; write true or false")


def _labels(value: Any) -> list[str]:
    if isinstance(value, str) and re.fullmatch(r"\s*\[.*]\s*", value):  # a list that was written into a cell
        value = re.findall(r"""["']([^"']*)["']""", value)
    values = (
        value if isinstance(value, list) else re.split("[|;]", value) if isinstance(value, str) else [value]
    )
    texts = [text.strip()[:MAX_LABEL] for text in map(id_text, values) if isinstance(text, str)]
    return list(dict.fromkeys(filter(None, texts)))[:MAX_LABELS]


def item_of(record: Mapping[str, Any], fields: Mapping[str, str], key: str | None = None) -> CatalogItem:
    """Read a record by `fields_among` its names, or raise ValueError. What is too long is cut."""
    found = {field: record.get(name) for field, name in fields.items()}
    title = id_text(found.get("title"))
    return CatalogItem(
        checked_id(key or found.get("item_id")),
        _is_available(found.get("available")),
        title.strip()[:MAX_TITLE] if isinstance(title, str) else "",
        _labels(found.get("categories")),
        _labels(found.get("tags")),
    )


def change_of(key: bytes | None, value: bytes | None) -> CatalogItem:
    """Read a record of the catalogue topic, or raise ValueError. A deleted item is an unavailable blank."""
    try:
        quoted = key and len(key) > 1 and key[:1] == key[-1:] == b'"'  # as a JSON serialiser writes it
        item_id = msgspec.json.decode(key, type=str) if key and quoted else key
        if value is None:
            return CatalogItem(checked_id(item_id), available=False)
        record = _decode_object(value)
    except RecursionError:
        raise ValueError("the record is nested too deeply") from None
    if isinstance(record.get("payload"), dict):  # Kafka Connect's envelope
        record = record["payload"]
    if not (fields := fields_among(tuple(record))):
        raise ValueError("the record has none of item_id, available, title, categories and tags")
    return item_of(record, fields, checked_id(item_id) if item_id and "item_id" not in record else None)
