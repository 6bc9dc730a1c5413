"""Validate columns of fields, and mark each row as a click, noted, ignored or rejected."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streams.clicks import columns as cells
from streams.clicks.columns import STRING, Column
from streams.clicks.epochs import ABSENT
from streams.clicks.field_names import LIST_INDEX, PREVIOUS_ID, SESSION
from streams.clicks.placeholders import USUAL, Placeholders
from streams.clicks.rejects import Fault, Faults, Reason
from streams.clicks.settings import DETAIL_FIELDS, ClickSettings, plain_type
from streams.clicks.times import TimeReader
from streams.events import (
    ANONYMOUS,
    DETAILED_SCHEMA,
    DETAILS,
    EVENT_SCHEMA,
    MAX_ID_BYTES,
    MAX_TYPE_BYTES,
    EventBatch,
    Kind,
    blank_column,
)
from streams.roles import NOTED_ROLES, EventRoles, Role

MAX_AHEAD_MS = 5 * 60_000

_NO_USER = Fault(
    Reason.NO_USER, "no user_id or anonymous_id; if it has another name, set --field user_id=NAME"
)
_NO_ITEM = Fault(Reason.NO_ITEM, "no item_id or query; if it has another name, set --field item_id=NAME")
_TYPES = [field.type for field in DETAILED_SCHEMA]
_DETAIL_COLUMNS = frozenset({"anonymous_id", PREVIOUS_ID, LIST_INDEX, *DETAIL_FIELDS})
_MAX_POSITION = 2**31 - 1

# What a type means for its rows, as bits.
_IGNORED, _IGNORED_WITHOUT_ITEM, _NEEDS_NO_ITEM, _NOTED, _IDENTIFIES = 1, 2, 4, 8, 16


class Rows(NamedTuple):
    """Events as they were extracted, before validation."""

    columns: dict[str, Column]  # by field; a field that no row has is left out
    record: np.ndarray  # int64: the number of the row's record in the batch
    position: np.ndarray  # int32: the event's position in its record (the `index` column)
    faults: Faults  # the rows that could not be parsed


class _Type(NamedTuple):
    name: str  # as it is stored
    rules: int
    problem: str | None  # why it cannot be a type


class ClickValidator:
    def __init__(self, settings: ClickSettings) -> None:
        self._aliases = settings.event_aliases
        self._ignored = frozenset(settings.ignore_events)
        self._roles = EventRoles(settings.event_roles)
        self._type_of = lru_cache(4096)(self._read_type)
        # A bad number rejects a click only if --field names it: a key such as `value` may mean anything.
        self._named = frozenset(settings.field)
        self._no_visitors = Placeholders(settings.placeholder_ids)
        self.times = TimeReader(settings)
        self.unmatched = set(self._ignored)  # the names in `ignore_events` that no event has had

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

        types, rules = self._types(columns.get("event_type", blank), faults)
        users, user_sizes = self._visitors(columns, blank, faults)
        items, sizes = self._ids(columns.get("item_id", blank), "item_id", faults)
        queries, has_query = cells.queries(columns["query"]) if "query" in columns else (blank, False)
        ignored = None if rules is None else rules & _IGNORED > 0
        if not sizes.all():
            lacking = (sizes == 0) & ~np.asarray(has_query)
            if rules is not None:
                ignored = ignored | lacking & (rules & _IGNORED_WITHOUT_ITEM > 0)
                lacking &= rules & _NEEDS_NO_ITEM == 0
            _reject(lacking, _NO_ITEM, faults)
        event_ids = self._ids(columns["event_id"], "event_id", faults)[0] if "event_id" in columns else blank
        values = np.full(size, np.nan, np.float32)
        if "value" in columns:
            values = cells.values(columns["value"], faults if "value" in self._named else {})
        details = []
        if not _DETAIL_COLUMNS.isdisjoint(columns):
            details = self._details(self._with_previous_ids(columns, rules), user_sizes, faults)

        times = self.times.read(columns["timestamp"], faults) if "timestamp" in columns else default_ms
        times = np.where(times == ABSENT, default_ms, times)
        if len(ahead := (times > now_ms + MAX_AHEAD_MS).nonzero()[0]):
            times[ahead], kinds[ahead] = now_ms, Kind.RETIMED_CLICK

        if rules is not None and ignored is not None:
            kinds[rules & _NOTED > 0] = Kind.NOTED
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
                for kind, array in zip(_TYPES, arrays + details, strict=False)
            ],
            schema=DETAILED_SCHEMA if details else EVENT_SCHEMA,
        )

    def _read_type(self, spelling: str) -> _Type:
        plain = plain_type(spelling) or "view"
        name = self._aliases.get(plain, plain)
        role = self._roles.of(name)
        self.unmatched -= {plain, name}
        rules = (
            _IGNORED * (role == Role.IGNORED or not self._ignored.isdisjoint((plain, name)))
            | _IGNORED_WITHOUT_ITEM * self._roles.is_ignored_without_item(name)
            | _NEEDS_NO_ITEM * (role in (Role.SEARCH, Role.IDENTIFY))
            | _NOTED * (role in NOTED_ROLES)
            | _IDENTIFIES * (role == Role.IDENTIFY)
        )
        if problem := cells.text_problem(name, MAX_TYPE_BYTES):
            return _Type("", rules, problem)
        # The output's `window` object has a key for each type, and already uses the key "truncated".
        return _Type("_truncated" if name == "truncated" else name, rules, None)

    def _types(self, column: Column, faults: Faults) -> tuple[pa.Array, np.ndarray | None]:
        """Return each row's type, and its rules unless no row has any."""
        texts = cells.as_text(column, "event_type", Reason.BAD_TYPE, faults)
        spellings = tuple(set(column) if _all_text(column) else texts.unique().to_pylist())
        # Long spellings stay out of the cache, which would otherwise hold up to a record's size for each.
        read = self._type_of if max(map(len, spellings)) <= MAX_TYPE_BYTES else self._read_type
        names, rules, problems = zip(*map(read, spellings), strict=True)
        if names == spellings and not (any(rules) or any(problems)):
            return texts, None
        codes = pc.index_in(texts, pa.array(spellings, STRING)).to_numpy()
        if any(problems):
            for row in np.array([cause is not None for cause in problems])[codes].nonzero()[0].tolist():
                faults.setdefault(row, Fault(Reason.BAD_TYPE, f"event_type {problems[codes[row]]}"))
        return (
            pa.array(names, STRING).take(_column(pa.int32(), len(codes), codes)),
            np.array(rules, np.uint8)[codes] if any(rules) else None,
        )

    def _ids(self, column: Column, field: str, faults: Faults) -> tuple[pa.Array, np.ndarray]:
        return cells.ids(column, field, faults, MAX_ID_BYTES, USUAL)

    def _anonymous_ids(self, column: Column, faults: Faults) -> tuple[pa.Array, np.ndarray]:
        return cells.ids(column, "anonymous_id", faults, MAX_ID_BYTES - len(ANONYMOUS), self._no_visitors)

    def _visitors(
        self, columns: dict[str, Column], blank: pa.Array, faults: Faults
    ) -> tuple[pa.Array, np.ndarray]:
        """Return each row's visitor, and the size of its own `user_id`.

        Without one, the visitor is its `anonymous_id` or else its session's id, with the prefix "anon:".
        """
        users, own = cells.ids(
            columns.get("user_id", blank), "user_id", faults, MAX_ID_BYTES, self._no_visitors
        )
        if own.all():
            return users, own
        missing = own == 0
        for field in ("anonymous_id", SESSION):
            if field in columns and missing.any():
                found: Faults = {}
                names, sizes = self._anonymous_ids(columns[field], found)
                for row, fault in found.items():
                    if missing[row]:
                        faults.setdefault(row, fault)
                prefixed = pc.binary_replace_slice(names, 0, 0, ANONYMOUS)
                users = pc.if_else(missing & (sizes > 0), prefixed, users)
                missing &= sizes == 0
        _reject(missing, _NO_USER, faults)
        return users, own

    def _with_previous_ids(self, columns: dict[str, Column], rules: np.ndarray | None) -> dict[str, Column]:
        """Return the columns with an identify's previous id as its `anonymous_id`, where it has none."""
        if PREVIOUS_ID not in columns or rules is None:
            return columns
        previous = pc.if_else(rules & _IDENTIFIES > 0, self._anonymous_ids(columns[PREVIOUS_ID], {})[0], "")
        own = [self._anonymous_ids(columns["anonymous_id"], {})[0]] if "anonymous_id" in columns else []
        return columns | {"anonymous_id": cells.first_filled([*own, previous])}

    def _details(self, columns: dict[str, Column], user_sizes: np.ndarray, faults: Faults) -> list[Column]:
        """Return the columns of DETAILS, or none if no row has a detail."""
        found: dict[str, Column] = {}
        if "anonymous_id" in columns and user_sizes.any():
            names, sizes = self._anonymous_ids(columns["anonymous_id"], {})
            if sizes[user_sizes > 0].any():
                found["anonymous_id"] = names if user_sizes.all() else pc.if_else(user_sizes > 0, names, "")
        for field in ("order_id", "recommendation_id"):
            if field in columns:
                ids, sizes = self._ids(columns[field], field, faults if field in self._named else {})
                found |= {field: ids} if sizes.any() else {}
        numbers = {
            field: cells.values(columns[field], faults if field in self._named else {}, field, np.float64)
            for field in ("price", "quantity", "position", LIST_INDEX)
            if field in columns
        }
        for field in ("price", "quantity"):
            if field in numbers and not np.isnan(numbers[field]).all():
                found[field] = numbers[field]
        if numbers.keys() & ("position", LIST_INDEX):
            given, from_index = numbers.get("position", np.nan), numbers.get(LIST_INDEX, np.nan) + 1
            places = np.where(np.isnan(given), from_index, given)
            if (valid := (places >= 1) & (places <= _MAX_POSITION)).any():
                found["position"] = np.where(valid, places, 0).astype(np.int32)
        return [
            found[field.name] if field.name in found else blank_column(field, len(user_sizes))
            for field in (DETAILS if found else ())
        ]


def _all_text(column: Column) -> bool:
    return isinstance(column, list) and len(column) < 64 and all(type(cell) is str for cell in column)


def _reject(mask: np.ndarray, fault: Fault, faults: Faults) -> None:
    for row in mask.nonzero()[0].tolist():
        faults.setdefault(row, fault)


def _column(kind: pa.DataType, size: int, *buffers: np.ndarray | bytes) -> pa.Array:
    """Wrap memory as a column, in a fraction of the time that `pa.array` takes."""
    return pa.Array.from_buffers(kind, size, [None, *map(pa.py_buffer, buffers)], 0)
