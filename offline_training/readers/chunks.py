"""The batches of unvalidated rows that a log's reader yields, whatever the format."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streams.clicks.columns import Column, best_of
from streams.clicks.field_names import PREVIOUS_ID, SESSION
from streams.clicks.json_records import Object
from streams.clicks.mapping import FieldMapping, KeyPath, plain_name
from streams.clicks.objects import rows_of
from streams.clicks.rejects import Faults
from streams.clicks.settings import CLICK_FIELDS, VISITOR_FIELDS
from streams.clicks.validation import Rows
from streams.errors import NextclickError

MAIN_FIELDS = ("user_id", "item_id", "timestamp", "event_type")

_TYPE_COLUMN = re.compile("(product|item|user|event|ecommerce|se)action(type)?")
_LABEL_COLUMN = re.compile("(is|was|has)?click(ed)?|label")


class Chunk(NamedTuple):
    """The rows of consecutive records, and where in the file or topic they came from."""

    rows: Rows
    places: Sequence[int]  # each record's number in `unit`s, for messages
    fields: Mapping[str, set[str]]  # the columns or keys that each field was read from
    unit: str  # such as "line", "row" or "entry"
    remarks: Sequence[str] = ()  # notes for the user, such as a guess that the reader made


Chunks = Iterator[Chunk]


def column_chunk(
    found: Mapping[str, list[int]],
    names: Sequence[str],
    column: Callable[[str, int], Column],
    faults: Faults,
    places: Sequence[int],
    unit: str,
) -> Chunk:
    """Make a chunk from a table. `column(field, position)` returns the cells of one of a field's columns."""
    found = {
        field: positions
        for field, positions in found.items()
        if field in (*CLICK_FIELDS, SESSION, PREVIOUS_ID)
    }
    columns = {field: best_of(field, [column(field, at) for at in found[field]]) for field in found}
    rows = Rows(columns, np.arange(len(places)), np.zeros(len(places), np.int32), faults)
    fields = {field: {names[at] for at in found[field]} for field in found}
    return Chunk(rows, places, fields, unit, list(_doubts(names, fields)))


def _doubts(names: Sequence[str], fields: Mapping[str, set[str]]) -> Iterator[str]:
    """Name the unread columns that may say which rows are interest."""
    read = set().union(*fields.values())
    for name in [name for name in names if name not in read and name.isprintable()]:
        if _TYPE_COLUMN.fullmatch(plain_name(name)):
            yield f"column {name} is not read; if it holds the types, set --field event_type={name}"
        elif _LABEL_COLUMN.fullmatch(plain_name(name)):
            yield (
                f"column {name} is not read; if its 0 marks an item that was only shown, "
                f"set --field event_type={name} --event-aliases 0=impression,1=view"
            )


def object_chunk(
    objects: list[Object], faults: Faults, mapping: FieldMapping, places: Sequence[int], unit: str
) -> Chunk:
    """Make a chunk from JSON objects, or from nested Parquet rows."""
    used: dict[str, set[KeyPath]] = {}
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
