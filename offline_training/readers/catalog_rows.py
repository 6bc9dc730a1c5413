"""Join the rows of a catalogue file, in which a product and its variants may each have a row."""

import re
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from streams.catalog import values
from streams.catalog.reader import Record
from streams.catalog.shops import OPTIONS, SKU
from streams.catalog_records import HAS_VARIANTS, CatalogItem, checked_id
from streams.clicks.columns import id_text


class Row(NamedTuple):
    item: CatalogItem
    sku: str  # of the variant, where it differs from the item's id
    options: str  # its size, colour and the like
    is_variant: bool  # its system gives all rows of a product the same id
    adds_image: bool
    withdrawn: bool
    only_as_variant: bool
    is_translation: bool
    row_id: str
    variant_ids: tuple[str, ...]


def row_of(record: Record) -> Row:
    item, shop = record.item(), record.shop
    sku = text.removeprefix(shop.id_prefix) if isinstance(text := id_text(record.value(SKU)), str) else ""
    variant_cells = [cell for key in shop.variant_keys.split() if (cell := record.cell(key)) is not None]
    return Row(
        item,
        "" if sku == item.item_id else sku,
        "/".join(cell for cell in map(record.cell, OPTIONS) if cell is not None).casefold().rstrip("/"),
        bool(variant_cells),
        bool(variant_cells) and not any(variant_cells) and not item.title,
        record.has(shop.withdrawn),
        record.has(shop.only_as_variant),
        bool(shop.translation_key and record.cell(shop.translation_key)),
        (shop.row_id_key and record.cell(shop.row_id_key)) or "",
        tuple(
            re.findall(
                r"(?:^|[|,])sku=([^,|]+)", (shop.variants_key and record.cell(shop.variants_key)) or ""
            )
        ),
    )


def items_of(rows: list[Row]) -> list[CatalogItem]:
    """Return the items, with a `group_id` on each variant. Of two rows for one item, the later counts."""
    originals = {row.item.item_id for row in rows if not row.is_translation}
    rows = [
        row for row in rows if not (row.adds_image or (row.is_translation and row.item.item_id in originals))
    ]
    latest: dict[object, Row] = {}
    for number, row in enumerate(rows):
        is_unnamed_variant = row.is_variant and not (row.sku or row.options)
        latest[number if is_unnamed_variant else (row.item.item_id, row.sku, row.options)] = row
    _link_variants(rows := list(latest.values()))
    by_id: dict[str, list[Row]] = {}
    for row in rows:
        by_id.setdefault(row.item.item_id, []).append(row)
    uses = Counter(row.sku for row in rows) + Counter(by_id.keys())
    return [item for own in by_id.values() for item in _product_and_variants(own, uses)]


def _link_variants(rows: list[Row]) -> None:
    """Make each `group_id` an item's id, and take the variants of a withdrawn product off sale."""
    parents = {variant: row.item.item_id for row in rows for variant in row.variant_ids}
    aliases = {row.sku: row.item.item_id for row in rows if row.row_id and row.sku}
    aliases |= {f"id:{row.row_id}": row.item.item_id for row in rows if row.row_id}
    withdrawn = {row.item.item_id for row in rows if row.withdrawn}
    # A row that only says "unavailable" is stored as a deletion, which would not hold back these variants.
    withdrawn |= {row.item.item_id for row in rows if row.item == CatalogItem(row.item.item_id, False)}
    for row in rows:
        item = row.item
        item.group_id = aliases.get(item.group_id, item.group_id) or parents.get(item.item_id, "")
        if item.group_id in withdrawn or (row.only_as_variant and not item.group_id):
            item.available = False
    groups = {row.item.group_id for row in rows}
    for row in rows:
        is_shops_parent = (row.row_id or row.variant_ids) and row.item.item_id in groups
        if is_shops_parent and not (row.item.available or row.withdrawn):  # it has no stock of its own
            row.item.attributes[HAS_VARIANTS] = True


def _product_and_variants(rows: list[Row], uses: Counter[str]) -> list[CatalogItem]:
    """Split rows that share an id. A variant whose SKU is blank or not unique is named by its number."""
    first = rows[0].item
    has_variants = len(rows) > 1 or (rows[0].is_variant and rows[0].sku and uses[rows[0].sku] == 1)
    if first.group_id or not (has_variants and values.group_id(first.item_id)):
        return [replace(rows[-1].item, available=any(row.item.available for row in rows))]
    variants = {}
    for number, row in enumerate(rows, 1):
        name = checked_id(row.sku if row.sku and uses[row.sku] == 1 else f"{first.item_id}#{number}", "sku")
        available = row.item.available and not rows[0].withdrawn
        variants[name] = CatalogItem(name, available, group_id=first.item_id, attributes=row.item.attributes)
    product = CatalogItem(
        first.item_id,
        any(variant.available for variant in variants.values()),
        next((row.item.title for row in rows if row.item.title), ""),
        next((row.item.categories for row in rows if row.item.categories), []),
        next((row.item.tags for row in rows if row.item.tags), []),
    )
    if not (product.available or rows[0].withdrawn):
        product.attributes[HAS_VARIANTS] = True  # so that a restocked variant brings it back
    return [product, *variants.values()]
