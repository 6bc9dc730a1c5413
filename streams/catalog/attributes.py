"""An item's other fields, kept as typed attributes within fixed limits."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

import msgspec

from streams.catalog.shops import MAIN_ATTRIBUTES
from streams.catalog_records import Attribute, CatalogItem, Scalar

MAX_NAME_CHARS = 64
MAX_VALUE_BYTES = 400  # as JSON. A longer value is left out: a URL that was cut would be wrong
MAX_ITEM_BYTES = 1024  # all of an item's names and values, as JSON

# 1,200 does not match, since it may be 1.2 or 1200.
_PRICE = re.compile(
    r"[$€£¥]?\s?(?P<whole>\d{1,12}|\d{1,3}(?:[.,\s]\d{3}){1,3}(?=[.,]\d\d?(?!\d)))(?:[.,](?P<cents>\d\d?|\d{4,6}))?"
    r"\s?(?:[$€£¥]|(?P<currency>[A-Z]{3}))?"
)
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,15})?")
_BOOLEANS = {"true": True, "false": False}


@lru_cache(4096)
def attribute_name(key: str) -> str:
    """Return the name that a key is stored under: `salePrice` stays, and `Sale price` is `sale_price`."""
    if key.isidentifier() and not key[0].isupper():
        return key
    return re.sub(r"\W+", "_", key.lower()).strip("_")


def _scalar(value: Any) -> Scalar | None:
    if isinstance(value, str):
        return value if value.strip() else None
    if isinstance(value, int):
        return value if abs(value) < 2**63 else None
    if isinstance(value, float | Decimal):
        return number if math.isfinite(number := float(value)) else None
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, UUID) else None


def attributes_of(name: str, value: Any) -> dict[str, Attribute]:
    """Return what a value is stored as, if anything. "9.99 EUR" as a price gives a number and a currency."""
    if isinstance(value, str) and name.endswith("price") and (price := _PRICE.fullmatch(value.strip())):
        amount = float(re.sub(r"\D", "", price["whole"]) + "." + (price["cents"] or ""))
        return {name: amount, "currency": price["currency"]} if price["currency"] else {name: amount}
    typed: Attribute | None = _scalar(value)
    if isinstance(value, list):
        typed = [entry for entry in map(_scalar, value[:MAX_VALUE_BYTES]) if entry is not None] or None
    if typed is None or not 0 < len(name) <= MAX_NAME_CHARS or _size(typed) > MAX_VALUE_BYTES:
        return {}
    return {name: typed}


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))


def within_limit(attributes: dict[str, Attribute]) -> dict[str, Attribute]:
    """Keep as many attributes as fit: the main ones first, and then the shortest."""
    if _size(attributes) <= MAX_ITEM_BYTES:
        return attributes
    sizes = {name: _size(name) + _size(value) + 2 for name, value in attributes.items()}
    kept, room = {}, MAX_ITEM_BYTES - 1
    for name in sorted(sizes, key=lambda name: (name not in MAIN_ATTRIBUTES, sizes[name], name)):
        if sizes[name] <= room:
            kept[name], room = attributes[name], room - sizes[name]
    return kept


def _from_text(text: str) -> Scalar:
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[2] else int(text)
    return _BOOLEANS.get(text.lower(), text)


def type_columns(items: Sequence[CatalogItem]) -> None:
    """Convert, in place, the attributes of a text file in which every value is a number or a boolean."""
    kinds: dict[str, set[type]] = {}
    for item in items:
        for name, value in item.attributes.items():
            kinds.setdefault(name, set()).add(type(_from_text(value) if isinstance(value, str) else value))
    typed = {name for name, found in kinds.items() if found <= {int, float} or found == {bool}}
    typed -= {name for name in typed if re.search("(^|_)(id|sku|gtin|ean|upc|isbn|mpn|barcode)$", name)}
    for item in items:
        for name in typed.intersection(item.attributes):
            if isinstance(text := item.attributes[name], str):
                item.attributes[name] = _from_text(text)


def merged(layers: Sequence[Mapping[str, Attribute]]) -> dict[str, Attribute]:
    """Return the attributes of all layers, each from the first layer that has it."""
    return within_limit({name: value for layer in reversed(layers) for name, value in layer.items()})
