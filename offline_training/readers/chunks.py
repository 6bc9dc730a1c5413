"""What a file's reader yields."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streams.clicks.columns import Column, first_filled
from streams.clicks.json_records import Object
from streams.clicks.mapping import FieldMapping, Path
from streams.clicks.objects import rows_of
from streams.clicks.rejects import Faults
from streams.clicks.settings import CLICK_FIELDS, VISITOR_FIELDS
from streams.clicks.validation import Rows
from streams.errors import NextclickError

CHUNK_ROWS = 65_536
MAIN_FIELDS = ("user_id", "item_id", "timestamp", "event_type")


class Chunk(NamedTuple):
    """Some records of a file."""

    rows: Rows
    places: Sequence[int]  # by record: its line, or its row where there are no lines
    fields: Mapping[str, set[str]]  # where each field was found
    unit: str
    remarks: Sequence[str] = ()  # what the user should know of how it was read


Chunks = Iterator[Chunk]


def column_chunk(
    found: Mapping[str, list[int]],
    names: Sequence[str],
    column: Callable[[str, int], Column],
    faults: Faults,
    places: Sequence[int],
    unit: str,
) -> Chunk:
    """Make a chunk of a table's rows. `column` reads, for a field, the cells at one of its positions."""
    found = {field: positions for field, positions in found.items() if field in CLICK_FIELDS}
    columns = {field: first_filled([column(field, at) for at in found[field]]) for field in found}
    rows = Rows(columns, np.arange(len(places)), np.zeros(len(places), np.int32), faults)
    return Chunk(rows, places, {field: {names[at] for at in found[field]} for field in found}, unit)


def object_chunk(
    objects: list[Object], faults: Faults, mapping: FieldMapping, places: Sequence[int], unit: str
) -> Chunk:
    used: dict[str, set[Path]] = {}
    rows = rows_of(objects, mapping, faults, used)
    return Chunk(rows, places, {field: set(map(".".join, paths)) for field, paths in used.items()}, unit)


def require_columns(found: Mapping[str, list[int]], names: Sequence[str], mapping: FieldMapping) -> None:
    """Refuse a table that lacks a column which the user named, or which every click needs."""
    among = ", ".join(name if name.isprintable() else repr(name) for name in names[:30])
    for field, place in mapping.given.items():
        if place and field not in found and field in MAIN_FIELDS:
            raise NextclickError(f"no column {place} among ({among}); check --field {field}")
    for what, fields in (("visitor", VISITOR_FIELDS), ("item", ("item_id", "query"))):
        if not found.keys() & fields:
            raise NextclickError(f"no {what} column among ({among}); name it with --field {fields[0]}=NAME")
