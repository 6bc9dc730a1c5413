"""Read a catalogue item from a record of a topic, a file or an HTTP request."""

import re
from collections.abc import Callable, Mapping, Set
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from streams.catalog import values
from streams.catalog.attributes import MAX_NAME_CHARS, attribute_name, attributes_of, within_limit
from streams.catalog.shops import BUILT_IN, COUNT, GENERIC, MAIN_ATTRIBUTES, OFFER_LISTS, SHOPS, SKU, Shop
from streams.catalog.values import is_blank
from streams.catalog_records import Attribute, CatalogItem, Patch, checked_id
from streams.clicks.columns import id_text
from streams.clicks.envelopes import unwrap, unwrap_key
from streams.clicks.json_records import without_lone_surrogates
from streams.clicks.mapping import FieldNames, KeyPath, plain_name
from streams.clicks.rejects import shown

MAX_DEPTH = 4  # of the objects whose keys are read

_OWN_KEYS = frozenset(CatalogItem.__struct_fields__)
_RELEASED_KEYS = _OWN_KEYS - {"group_id", "attributes"}
_TEXTS = ("title", "categories", "tags")
_STOCK_WORDS = re.compile("stock|avail|soldout|inventory|discontinued")
_USUAL_NAMES = {plain_name(other): name for name, more in MAIN_ATTRIBUTES.items() for other in more.split()}
_MAX_CACHED_PATHS = 512

AsJson = Callable[[bytes | None], bytes | None]  # decodes Avro and Protobuf

_decode_object = msgspec.json.Decoder(dict[str, Any] | None).decode


class Layout(NamedTuple):
    """Where records with the same keys hold what."""

    shop: Shop
    fields: dict[str, list[KeyPath]]  # best first
    paths: dict[str, KeyPath]  # by plain name
    attribute_names: dict[KeyPath, str]


def _is_on_sale(offer: dict[str, Any]) -> bool:
    return any(values.availability(offer.get(name)) for name in BUILT_IN["available"].split())


def _flattened(record: Mapping[str, Any], above: KeyPath = ()) -> dict[KeyPath, Any]:
    cells: dict[KeyPath, Any] = {}
    for key, value in record.items():
        if key in OFFER_LISTS and isinstance(value, list) and value and all(type(v) is dict for v in value):
            value = next(filter(_is_on_sale, value), value[0])
        cells[path := (*above, key)] = value
        if isinstance(value, dict) and len(path) < MAX_DEPTH:
            cells |= _flattened(value, path)
    return cells


@lru_cache(256)
def _plain_words(words: str) -> frozenset[str]:
    return frozenset("" if word == "-" else plain_name(word) for word in words.split())


@lru_cache(256)
def _suggests_availability(name: str) -> bool:
    plain = plain_name(name[:100])
    names = _plain_words(BUILT_IN["available"])
    return bool(_STOCK_WORDS.search(plain) or get_close_matches(plain, names, 1, 0.8))


class Record:
    """One record, with its fields located. Methods raise ValueError for a value that cannot be read."""

    def __init__(self, cells: dict[KeyPath, Any], layout: Layout) -> None:
        self.shop, self.fields = layout.shop, layout.fields
        self._cells, self._layout = cells, layout
        self._read = {field: path for field in self.fields if (path := self._best(field))}

    def _best(self, field: str) -> KeyPath | None:
        """Return the best path that is filled. An id has no second choice, or ids of two kinds would mix."""
        for path in self.fields[field]:
            value = self._cells[path]
            if field == COUNT and (values.availability(value) is None or values.is_negative(value)):
                continue
            if field == "group_id" and not values.group_id(value):
                continue
            is_parent = isinstance(value, dict) and field != "available"
            if field == "item_id" or not (is_blank(value) or is_parent):
                return path
        return None

    def value(self, field: str) -> Any:
        return self._cells[self._read[field]] if field in self._read else None

    def cell(self, key: str) -> str | None:
        """Return the text under one of the shop's keys, or None if the record lacks that key."""
        path = self._layout.paths.get(plain_name(key))
        return None if path is None else "" if is_blank(value := self._cells[path]) else str(value).strip()

    def has(self, table: Mapping[str, str]) -> bool:
        """Return whether a key of `table` holds one of the values that are listed for it."""
        for key, words in table.items():
            text = self.cell(key)
            if text is not None and (text in words.split() or _word(text) in _plain_words(words)):
                return True
        return False

    @property
    def _stock_field(self) -> str | None:
        return next((field for field in ("available", COUNT) if field in self._read), None)

    def _available(self) -> bool:
        if self.has(self.shop.withdrawn):
            return False
        if self._stock_field is None:
            return True
        if (found := values.availability(value := self.value(self._stock_field))) is None:
            raise ValueError(f"available is {shown(value)}; write true or false")
        return found or self.has(self.shop.sold_without_stock)

    def _attributes(self) -> dict[KeyPath, dict[str, Attribute]]:
        """Return what each path that holds no field would be stored as."""
        fields = {self._read.get(field) for field in (*_OWN_KEYS, self._stock_field or "")}
        return {
            path: attributes_of(name, value)
            for path, name in self._layout.attribute_names.items()
            if path not in fields and not is_blank(value := self._cells[path]) and type(value) is not dict
        }

    def item(self, item_id: object = None) -> CatalogItem:
        """Return the item. Titles and labels over their limits are cut."""
        if not self.fields:
            raise ValueError("the record has none of item_id, available, title, categories and tags")
        return CatalogItem(
            checked_id(self.value("item_id") if item_id is None else item_id),
            self._available(),
            values.title(self.value("title")),
            values.labels(self.value("categories"), self.shop.separators),
            values.labels(self.value("tags"), self.shop.separators),
            values.group_id(self.value("group_id")),
            within_limit({n: value for own in self._attributes().values() for n, value in own.items()}),
        )

    def patches(self) -> list[Patch]:
        """Return a patch for each field and attribute that the record names. A blank clears it."""
        item = self.item()
        named = [field for field in (*_TEXTS, "group_id") if field in self.fields]
        named += ["available"] if self._stock_field or not item.available else []
        of_fields = {path for field, paths in self.fields.items() if field != SKU for path in paths}
        cleared = {
            name: None
            for path, name in self._layout.attribute_names.items()
            if path not in of_fields
            and 0 < len(name) <= MAX_NAME_CHARS
            and (is_blank(self._cells[path]) or self._cells[path] == [])
        }
        return [Patch(item.item_id, field, getattr(item, field)) for field in named] + [
            Patch(item.item_id, name, value, True) for name, value in (cleared | item.attributes).items()
        ]

    def unread_availability(self) -> str | None:
        """Return a key that looks like an availability, if nothing that is read states one."""
        if self._stock_field or self.shop is not GENERIC:
            return None
        untracked = [path for path in self.fields.get(COUNT, ()) if values.is_negative(self._cells[path])]
        names = (".".join(path) for path in self._attributes() if path not in untracked)
        return next(filter(_suggests_availability, names), None)

    def unread_keys(self, item: CatalogItem) -> list[str]:
        """Return the keys that `item` does not store. Raise ValueError if data for a field would be lost."""
        for field in self.fields.keys() & _TEXTS:
            value = self._cells[path := self._read.get(field, self.fields[field][0])]
            for entry in value if isinstance(value, list) and field != "title" else [value]:
                if isinstance(text := id_text(entry), ValueError):
                    raise ValueError(f"{'.'.join(path)} {text}")
        if name := self.unread_availability():
            raise ValueError(
                f"{shown(name)} is not read, so the item would be on sale; add available: true or false"
            )
        return [
            ".".join(path)
            for path, own in self._attributes().items()
            if not (own and own.keys() <= item.attributes.keys()) and self._cells[path] != []
        ]


def _word(text: str) -> str | None:
    """Return a value as it is compared with a shop's words. A number is no word: -1 must differ from 1."""
    return None if text[-1:].isdigit() else plain_name(text)


def _steps(name: str) -> tuple[str, ...]:
    return tuple(map(plain_name, name.split(".")))


def _system_of(keys: Set[str]) -> str:
    """Return the shop system that writes these plain keys, or "". None of them writes an `item_id`."""
    found = (name for name, shop in SHOPS.items() if any(keys >= _plain_words(s) for s in shop.signs))
    return "" if "itemid" in keys else next(found, "")


class CatalogReader:
    """Finds a record's fields under the names in `given`, then the built-in ones and a shop system's.

    `click_item` is the clicks' own name for an item's id. It is the last choice.
    """

    def __init__(self, given: Mapping[str, str] | None = None, click_item: str = "") -> None:
        self.given, self.click_item = dict(given or {}), click_item
        self._names = {name: self._field_names(shop) for name, shop in (SHOPS | {"": GENERIC}).items()}
        self._cached_layout = lru_cache(256)(self.layout)

    def _field_names(self, shop: Shop) -> FieldNames:
        names = {field: f"{shop.fields.get(field, '')} {own}".split() for field, own in BUILT_IN.items()}
        for field in ("item_id", "available"):  # detecting a shop must not change what these say
            names[field] = f"{BUILT_IN[field]} {shop.fields.get(field, '')}".split()
        names["item_id"] += [self.click_item] if self.click_item else []
        for field in [field for field, path in self.given.items() if not path]:
            names[field] = []
        if self.given.get("available") == "":
            names[COUNT] = []
        return FieldNames({field: [path] for field, path in self.given.items() if path}, names)

    def layout(self, paths: tuple[KeyPath, ...]) -> Layout:
        plain = {"".join(map(plain_name, path)): path for path in reversed(paths)}
        system = _system_of({plain_name(path[0]) for path in paths})
        shop, fields = SHOPS.get(system, GENERIC), self._names[system].choose(paths)
        if "group_id" not in self.given:  # {"group": {"id": 7}} is more likely a category than a product
            exact = set(map(_steps, f"{BUILT_IN['group_id']} {shop.fields.get('group_id', '')}".split()))
            if groups := [path for path in fields.pop("group_id", ()) if _steps(".".join(path)) in exact]:
                fields["group_id"] = groups
        for field in fields.keys() - self.given.keys():
            fields[field].sort(key=len)  # in {"id": 1, "product": {"id": 2}}, the item is 1
        usual = _USUAL_NAMES | {plain_name(key): name for key, name in shop.attributes.items()}
        renamed = {plain[key]: name for key, name in usual.items() if key in plain}
        switches = [plain.get(plain_name(key)) for key in shop.withdrawn]
        names = {
            path: renamed.get(path) or "_".join(map(attribute_name, path[path[0] == "attributes" :] or path))
            for path in paths
            if not path[-1].startswith("@") and path not in switches  # @ marks JSON-LD's own keys
        }
        return Layout(shop, fields, plain, names)

    def _located(self, record: Mapping[str, Any]) -> Record:
        paths = tuple(cells := _flattened(record))
        return Record(cells, (self._cached_layout if len(paths) <= _MAX_CACHED_PATHS else self.layout)(paths))

    def record(self, record: Mapping[str, Any]) -> Record:
        """Locate a record's fields. What nextclick itself wrote is read the same under every mapping."""
        if self is not _PLAIN and record.keys() in (_OWN_KEYS, _RELEASED_KEYS):
            return _PLAIN.record(record)
        if isinstance(payload := record.get("payload"), dict) and (inner := self._located(payload)).fields:
            return inner
        return self._located(record)

    def change(
        self, key: bytes | None, value: bytes | None, as_json: AsJson = lambda same: same
    ) -> CatalogItem:
        """Read a record of the topic, or raise ValueError. A deletion makes the item unavailable.

        The key is the id, unless the record has a key spelt exactly `item_id`, or the one that is given.
        """
        try:
            text = as_json(value)
            row, deleted = unwrap(None if text is None else _decode_object(without_lone_surrogates(text)))
            record = self.record(row)
            own = "item_id" in row or self._has_given_id(record)
            item_id = None if own else self._id_in_key(as_json(key))
        except RecursionError:
            raise ValueError("the record is nested too deeply") from None
        if deleted:
            return CatalogItem(checked_id(record.value("item_id") if item_id is None else item_id), False)
        return record.item(item_id)

    def _has_given_id(self, record: Record) -> bool:
        given, paths = self.given.get("item_id"), record.fields.get("item_id")
        return bool(given and paths and plain_name(given) == "".join(map(plain_name, paths[0])))

    def _id_in_key(self, key: bytes | None) -> object:
        found = unwrap_key(key) if key else None
        return self._located(found).value("item_id") if isinstance(found, dict) else found


_PLAIN = CatalogReader()
