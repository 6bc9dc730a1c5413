"""The rules of a click: columns of fields in, one outcome for each row out."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streams.clicks import columns as cells
from streams.clicks.columns import STRING, Column
from streams.clicks.epochs import ABSENT
from streams.clicks.rejects import Fault, Faults, Reason
from streams.clicks.settings import ClickSettings, plain_type
from streams.clicks.times import TimeReader
from streams.events import EVENT_SCHEMA, MAX_ID_BYTES, MAX_TYPE_BYTES, EventBatch, Kind

MAX_AHEAD_MS = 5 * 60_000

_ANONYMOUS = "anon:"
_NO_USER = Fault(
    Reason.NO_USER, "no user_id or anonymous_id; if it has another name, set --field user_id=NAME"
)
_NO_ITEM = Fault(Reason.NO_ITEM, "no item_id or query; if it has another name, set --field item_id=NAME")
_TYPES = [field.type for field in EVENT_SCHEMA]


class Rows(NamedTuple):
    """Events as they were found, not yet checked."""

    columns: dict[str, Column]  # by field; a field that no row has is left out
    record: np.ndarray  # int64
    place: np.ndarray  # int32: the event's `index` in its record
    faults: Faults  # of the rows that could not even be taken apart


class ClickRules:
    def __init__(self, settings: ClickSettings) -> None:
        self._aliases = settings.event_aliases
        self._ignored = frozenset(settings.ignore_events)
        # A key that merely happens to be called `value` must not cost a click.
        self._value_is_named = "value" in settings.field
        self.times = TimeReader(settings)

    def apply(self, rows: Rows, default_ms: np.ndarray, now_ms: int) -> EventBatch:
        """Judge each row on its own. `default_ms` holds the time of each row, should it name none."""
        columns, size = rows.columns, len(rows.record)
        if not size:
            return pa.RecordBatch.from_pylist([], EVENT_SCHEMA)
        faults = dict(rows.faults)
        blank = _column(STRING, size, np.zeros(size + 1, np.int32), b"")
        kinds = np.zeros(size, np.uint8)

        types, ignored, searches = self._types(columns.get("event_type", blank), faults)
        users = _visitors(columns, blank, faults)
        items, sizes = cells.ids(columns.get("item_id", blank), "item_id", faults)
        queries, asked = cells.queries(columns["query"]) if "query" in columns else (blank, False)
        if not sizes.all():
            _blame((sizes == 0) & ~(searches | np.asarray(asked)), _NO_ITEM, faults)
        event_ids = cells.ids(columns["event_id"], "event_id", faults)[0] if "event_id" in columns else blank
        values = np.full(size, np.nan, np.float32)
        if "value" in columns:
            values = cells.values(columns["value"], faults if self._value_is_named else {})

        times = self.times.read(columns["timestamp"], faults) if "timestamp" in columns else default_ms
        times = np.where(times == ABSENT, default_ms, times)
        if len(ahead := (times > now_ms + MAX_AHEAD_MS).nonzero()[0]):
            times[ahead], kinds[ahead] = now_ms, Kind.RETIMED_CLICK

        if ignored is not None:
            # An ignored type needs no other field: a page view has no item.
            kinds[ignored] = Kind.IGNORED
            faults = {row: fault for row, fault in faults.items() if not ignored[row]} | rows.faults
        if faults:
            kinds[list(faults)] = Kind.REJECTED
            types = cells.replaced(types, {row: fault.reason for row, fault in faults.items()})
            queries = cells.replaced(queries, {row: fault.cause for row, fault in faults.items()})
        arrays = [kinds, users, items, types, times, event_ids, queries, values, rows.record, rows.place]
        return pa.RecordBatch.from_arrays(
            [
                _column(kind, size, array) if isinstance(array, np.ndarray) else array
                for kind, array in zip(_TYPES, arrays, strict=True)
            ],
            schema=EVENT_SCHEMA,
        )

    def _types(self, column: Column, faults: Faults) -> tuple[pa.Array, np.ndarray | None, np.ndarray | bool]:
        """Return each row's type, which rows are ignored (if any), and which are searches."""
        texts = cells.as_text(column, "event_type", Reason.BAD_TYPE, faults)
        spellings = list(set(column)) if _all_text(column) else texts.unique().to_pylist()
        plain = [plain_type(spelling) or "view" for spelling in spellings]
        names = [self._aliases.get(name, name) for name in plain]
        ignored = [bool(self._ignored & {*both}) for both in zip(plain, names, strict=True)]
        flaws = [cells.text_problem(name, MAX_TYPE_BYTES) for name in names]
        # A list's `window` counts by type, and has a key "truncated" of its own.
        names = ["_truncated" if name == "truncated" else name for name in names]
        if names == spellings and not (any(ignored) or any(flaws) or "search" in names):
            return texts, None, False
        codes = pc.index_in(texts, pa.array(spellings, STRING)).to_numpy()
        if any(flaws):
            for row in np.array([cause is not None for cause in flaws])[codes].nonzero()[0].tolist():
                faults.setdefault(row, Fault(Reason.BAD_TYPE, f"event_type {flaws[codes[row]]}"))
            names = ["" if cause else name for name, cause in zip(names, flaws, strict=True)]
        return (
            pa.array(names, STRING).take(_column(pa.int32(), len(codes), codes)),
            np.array(ignored)[codes] if any(ignored) else None,
            np.array([name == "search" for name in names])[codes],
        )


def _all_text(column: Column) -> bool:
    return isinstance(column, list) and len(column) < 64 and all(type(cell) is str for cell in column)


def _visitors(columns: dict[str, Column], blank: pa.Array, faults: Faults) -> pa.Array:
    users, sizes = cells.ids(columns.get("user_id", blank), "user_id", faults)
    if sizes.all():
        return users
    nameless = sizes == 0
    if "anonymous_id" in columns:
        found: Faults = {}
        names, sizes = cells.ids(
            columns["anonymous_id"], "anonymous_id", found, MAX_ID_BYTES - len(_ANONYMOUS)
        )
        for row, fault in found.items():
            if nameless[row]:
                faults.setdefault(row, fault)
        users = pc.if_else(nameless & (sizes > 0), pc.binary_replace_slice(names, 0, 0, _ANONYMOUS), users)
        nameless &= sizes == 0
    _blame(nameless, _NO_USER, faults)
    return users


def _blame(mask: np.ndarray, fault: Fault, faults: Faults) -> None:
    for row in mask.nonzero()[0].tolist():
        faults.setdefault(row, fault)


def _column(kind: pa.DataType, size: int, *buffers: np.ndarray | bytes) -> pa.Array:
    """Wrap memory as a column, in a fraction of the time that `pa.array` takes."""
    return pa.Array.from_buffers(kind, size, [None, *map(pa.py_buffer, buffers)], 0)
