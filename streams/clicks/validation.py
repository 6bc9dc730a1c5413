"""Validate columns of fields, and mark each row as a click, ignored or rejected."""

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
    """Events as they were extracted, before validation."""

    columns: dict[str, Column]  # by field; a field that no row has is left out
    record: np.ndarray  # int64: the number of the row's record in the batch
    position: np.ndarray  # int32: the event's position in its record (the `index` column)
    faults: Faults  # the rows that could not be parsed


class ClickValidator:
    def __init__(self, settings: ClickSettings) -> None:
        self._aliases = settings.event_aliases
        self._ignored = frozenset(settings.ignore_events)
        # A bad `value` rejects a click only if --field names it: a key of that name may mean anything.
        self._value_is_named = "value" in settings.field
        self.times = TimeReader(settings)

    def apply(self, rows: Rows, default_ms: np.ndarray, now_ms: int) -> EventBatch:
        """Return an event for each row. `default_ms` is each row's time if it has no timestamp.

        A rejected row holds its reason in `event_type` and its cause in `query`. A time more than
        `MAX_AHEAD_MS` after `now_ms` becomes `now_ms`.
        """
        columns, size = rows.columns, len(rows.record)
        if not size:
            return pa.RecordBatch.from_pylist([], EVENT_SCHEMA)
        faults = dict(rows.faults)
        blank = _column(STRING, size, np.zeros(size + 1, np.int32), b"")
        kinds = np.zeros(size, np.uint8)

        types, ignored, searches = self._types(columns.get("event_type", blank), faults)
        users = _visitors(columns, blank, faults)
        items, sizes = cells.ids(columns.get("item_id", blank), "item_id", faults)
        queries, has_query = cells.queries(columns["query"]) if "query" in columns else (blank, False)
        if not sizes.all():
            _reject((sizes == 0) & ~(searches | np.asarray(has_query)), _NO_ITEM, faults)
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
        arrays = [kinds, users, items, types, times, event_ids, queries, values, rows.record, rows.position]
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
        problems = [cells.text_problem(name, MAX_TYPE_BYTES) for name in names]
        # The output's `window` object has a key for each type, and already uses the key "truncated".
        names = ["_truncated" if name == "truncated" else name for name in names]
        if names == spellings and not (any(ignored) or any(problems) or "search" in names):
            return texts, None, False
        codes = pc.index_in(texts, pa.array(spellings, STRING)).to_numpy()
        if any(problems):
            for row in np.array([cause is not None for cause in problems])[codes].nonzero()[0].tolist():
                faults.setdefault(row, Fault(Reason.BAD_TYPE, f"event_type {problems[codes[row]]}"))
            names = ["" if cause else name for name, cause in zip(names, problems, strict=True)]
        return (
            pa.array(names, STRING).take(_column(pa.int32(), len(codes), codes)),
            np.array(ignored)[codes] if any(ignored) else None,
            np.array([name == "search" for name in names])[codes],
        )


def _all_text(column: Column) -> bool:
    return isinstance(column, list) and len(column) < 64 and all(type(cell) is str for cell in column)


def _visitors(columns: dict[str, Column], blank: pa.Array, faults: Faults) -> pa.Array:
    """Return each row's `user_id`, or else its `anonymous_id` with the prefix "anon:"."""
    users, sizes = cells.ids(columns.get("user_id", blank), "user_id", faults)
    if sizes.all():
        return users
    missing = sizes == 0
    if "anonymous_id" in columns:
        found: Faults = {}
        names, sizes = cells.ids(
            columns["anonymous_id"], "anonymous_id", found, MAX_ID_BYTES - len(_ANONYMOUS)
        )
        for row, fault in found.items():
            if missing[row]:
                faults.setdefault(row, fault)
        users = pc.if_else(missing & (sizes > 0), pc.binary_replace_slice(names, 0, 0, _ANONYMOUS), users)
        missing &= sizes == 0
    _reject(missing, _NO_USER, faults)
    return users


def _reject(mask: np.ndarray, fault: Fault, faults: Faults) -> None:
    for row in mask.nonzero()[0].tolist():
        faults.setdefault(row, fault)


def _column(kind: pa.DataType, size: int, *buffers: np.ndarray | bytes) -> pa.Array:
    """Wrap memory as a column, in a fraction of the time that `pa.array` takes."""
    return pa.Array.from_buffers(kind, size, [None, *map(pa.py_buffer, buffers)], 0)
