"""Turns the catalogue's records into the rows of its index: applies patches, and groups variants.

Most rows are simply an item's latest record, and the index alone holds them. An item that is patched, is a
variant or has variants is *composed*: its record is kept here, and its row is made anew at each change.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from inference.catalog.index import Catalog, Changes, changes_of
from streams.catalog.attributes import merged, within_limit
from streams.catalog_records import HAS_VARIANTS, CatalogItem, Patch

_decode_item = msgspec.json.Decoder(CatalogItem).decode


class Written(NamedTuple):
    """Where and when a record was written to the topic."""

    partition: int = 0
    ms: int = 0

    def follows(self, read_before: "Written") -> bool:
        """Order decides within a partition, and time between partitions."""
        return self.partition == read_before.partition or self.ms >= read_before.ms


_NEVER = Written(-1, -1)
_COMPOSED = Written(-1, 2**62)  # so that the index always takes the row, and no deletion marker does

Update = tuple[CatalogItem | Patch, Written]


class _Source(msgspec.Struct, gc=False):
    """What a composed item is made of."""

    record: bytes = b""  # as JSON, which is smaller
    written: Written = _NEVER
    patches: dict[tuple[str, bool], tuple[Any, Written]] | None = None  # by field and `is_attribute`
    group_id: str = ""

    def take(self, change: CatalogItem | Patch, written: Written) -> None:
        if not written.follows(self.written):
            return
        if isinstance(change, CatalogItem):
            self.record, self.written = msgspec.json.encode(change), written
            self.patches = {
                k: p for k, p in (self.patches or {}).items() if not written.follows(p[1])
            } or None
            return
        self.patches, name = self.patches or {}, (change.field, change.is_attribute)
        if name not in self.patches or written.follows(self.patches[name][1]):
            self.patches[name] = change.value, written

    def availability_ms(self) -> int:
        """Return when the item's availability was last stated."""
        return (self.patches or {}).get(("available", False), (None, self.written))[1].ms


def _id_of(change: CatalogItem | Patch) -> str:
    return change.item_id if isinstance(change, CatalogItem) else change.patched_item


def _group_in(change: CatalogItem | Patch) -> str:
    if isinstance(change, CatalogItem):
        return change.group_id
    return str(change.value) if change.field == "group_id" and not change.is_attribute else ""


class Products:
    """Prepares a catalogue's changes, on any thread. Apply each result before asking for the next."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._sources: dict[str, _Source] = {}
        self._members: dict[str, set[str]] = {}  # each product's variants

    def changes(self, updates: Sequence[Update]) -> Changes:
        for change, _ in updates:
            if (group := _group_in(change)) or isinstance(change, Patch):
                self._compose(filter(None, (group, _id_of(change))))
        items: list[CatalogItem] = []
        written: list[Written] = []
        changed: list[str] = []
        for change, when in updates:
            if source := self._sources.get(item_id := _id_of(change)):
                source.take(change, when)
                changed.append(item_id)
            elif isinstance(change, CatalogItem):
                items.append(change)
                written.append(when)
        return self._with_composed(items, written, changed)

    def deletions(self, markers: Iterable[tuple[str, Written]]) -> Changes:
        """Apply deletion markers to composed items, by the rule that `apply_markers` has for the others."""
        changed = []
        for item_id, deleted in markers:
            if (source := self._sources.get(item_id)) and source.written.ms < deleted.ms:
                same_partition = source.written.partition == deleted.partition
                if not (same_partition and _decode_item(source.record).available):
                    # The marker lies after patches that were written since, so only times can order them.
                    source.take(CatalogItem(item_id, available=False), deleted._replace(partition=-2))
                    source.written = deleted
                    changed.append(item_id)
        return self._with_composed([], [], changed)

    def _with_composed(self, items: list[CatalogItem], written: list[Written], changed: list[str]) -> Changes:
        """Return the changes of plain items, of the composed ones in `changed`, and of their products."""
        products = [product for item_id in dict.fromkeys(changed) for product in self._regroup(item_id)]
        rows = list(map(self._row, dict.fromkeys(changed + products)))
        return changes_of(items + rows, written + [_COMPOSED] * len(rows))

    def records(self) -> Iterator[CatalogItem]:
        """Yield each item that has a record or a patch, as patched, and with variants apart."""
        for row in self._catalog.rows():
            if (source := self._sources.get(row.item_id)) is None:
                yield row
            elif source.record or source.patches:
                yield self._patched(row.item_id)

    def _compose(self, item_ids: Iterable[str]) -> None:
        """Take over the items' records from the index."""
        for item_id in item_ids:
            if item_id not in self._sources:
                record, partition, ms = self._catalog.stored(item_id) or (b"", *_NEVER)
                self._sources[item_id] = _Source(record, Written(partition, ms))

    def _patched(self, item_id: str) -> CatalogItem:
        source = self._sources[item_id]
        unlisted = CatalogItem(item_id, available=not self._catalog.only_listed)
        item = _decode_item(source.record) if source.record else unlisted
        for (name, is_attribute), (value, _) in (source.patches or {}).items():
            if not is_attribute:
                setattr(item, name, value)
            elif value is None:
                item.attributes.pop(name, None)
            else:
                item.attributes[name] = value
        return replace(item, attributes=within_limit(item.attributes)) if source.patches else item

    def _regroup(self, item_id: str) -> list[str]:
        """Move an item to the product that it now names. Return the products that it affects."""
        source = self._sources[item_id]
        old, source.group_id = source.group_id, self._patched(item_id).group_id
        if old:
            self._members[old].discard(item_id)
        if source.group_id:
            self._members.setdefault(source.group_id, set()).add(item_id)
        return [group for group in (old, source.group_id) if group]

    def _row(self, item_id: str) -> CatalogItem:
        source, products = self._sources[item_id], self._catalog.variants.products
        if source.group_id and not self._members.get(item_id):
            products[item_id] = source.group_id
            # A model or the live signals may still know the variant's id. This keeps it out of lists.
            return CatalogItem(item_id, available=False, group_id=source.group_id)
        products.pop(item_id, None)
        if self._members.get(item_id):
            return self._product(item_id)
        return self._patched(item_id) if source.record or source.patches else CatalogItem(item_id, False)

    def _product(self, item_id: str) -> CatalogItem:
        """Join a product's own record and its variants'.

        Deleting it, or patching it to unavailable, withdraws the variants of that time. A record that says
        it is unavailable withdraws later ones too, since it may be an unrelated item with the group's id.
        """
        source, own = self._sources[item_id], self._patched(item_id)
        stated = ("available", False) in (source.patches or {})
        deleted = source.record == msgspec.json.encode(CatalogItem(item_id, available=False))
        withdrawn = (stated or deleted) and not own.available and source.group_id != item_id
        since_ms = source.availability_ms() if withdrawn else _NEVER.ms
        sold_out = bool(source.record) and not (deleted or _decode_item(source.record).available)
        follows_variants = source.group_id == item_id or own.attributes.get(HAS_VARIANTS) is True
        on_sale = own.available or follows_variants or not sold_out
        variants = sorted(
            map(self._patched, self._members[item_id]), key=lambda v: (not v.available, v.item_id)
        )
        layers = [own, *variants]
        return CatalogItem(
            item_id,
            on_sale
            and any(v.available and self._sources[v.item_id].availability_ms() >= since_ms for v in variants),
            next((layer.title for layer in layers if layer.title), ""),
            next((layer.categories for layer in layers if layer.categories), []),
            next((layer.tags for layer in layers if layer.tags), []),
            attributes=merged([layer.attributes for layer in layers]),
        )


def catalog_of(items: Iterable[CatalogItem], only_listed: bool = False) -> Catalog:
    """Build a catalogue from a file's items."""
    catalog = Catalog(only_listed)
    catalog.apply(Products(catalog).changes([(item, Written()) for item in items]))
    catalog.variants.log_sizes()
    return catalog
