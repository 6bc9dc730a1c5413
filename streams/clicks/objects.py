"""Extract columns of fields from JSON objects, with one row for each event that they hold.

Where several keys name a field, the best one that is not empty is used. Each key is read across the whole
batch at once, since a Python loop over the records would cost more than all the rest of decoding.
"""

from dataclasses import dataclass
from itertools import chain, repeat
from operator import contains, is_not
from typing import Any, TypeAlias

import numpy as np

from streams.clicks.columns import best_of, id_text
from streams.clicks.envelopes import unwrap_clicks
from streams.clicks.field_names import GA4_EVENT_KEYS, GENERIC_TYPE, PARAMETERS, SESSION
from streams.clicks.json_records import Object, not_an_object
from streams.clicks.mapping import FieldMapping, FieldNames, KeyPath, plain_name
from streams.clicks.rejects import Fault, Faults, Reason
from streams.clicks.settings import LIST_FIELDS, VISITOR_FIELDS
from streams.clicks.validation import Rows

MAX_EVENTS_PER_RECORD = 1000
MAX_COPIED_TEXT = 200_000  # characters

Columns: TypeAlias = dict[str, list[Any]]

_EMPTY_OBJECT: Object = {}
_MAX_PATHS = 128
_LISTS = frozenset({*LIST_FIELDS, PARAMETERS})
_VISITOR_KEYS = (*VISITOR_FIELDS, SESSION)
_TOO_MANY = Fault(Reason.TOO_MANY_EVENTS, f"the record holds more than {MAX_EVENTS_PER_RECORD:,} events")
_TOO_MUCH_COPIED = Fault(
    Reason.TOO_LARGE, f"the record's events repeat over {MAX_COPIED_TEXT:,} characters of it"
)


def rows_of(
    objects: list[Object], mapping: FieldMapping, faults: Faults, used: dict[str, set[KeyPath]] | None = None
) -> Rows:
    """Return a row for each event in `objects`.

    `faults` holds the objects that could not be parsed. `used` collects the keys that were read, by field.
    """
    objects = unwrap_clicks(objects, mapping.given.values())
    events = _Events(_extract(objects, mapping.record, {}, used), np.arange(len(objects)), faults, used)
    for field, names in (("events", mapping.event), ("items", mapping.item)):
        if lists := _take_lists(events.columns, field, mapped=field in mapping.given):
            events.expand(lists, names, of_items=field == "items")
    if PARAMETERS in events.columns:
        parameters = list(map(_as_object, events.columns.pop(PARAMETERS)))
        for field, column in _extract(parameters, mapping.parameters, {}, used).items():
            own = events.columns.get(field)
            events.columns[field] = list(best_of(field, [own, column])) if own else column
    index = np.zeros(len(events.record), np.int32)
    if len(index) > len(objects):
        index[:] = np.arange(len(index)) - np.searchsorted(events.record, events.record)
    return Rows(dict(events.columns), events.record, index, events.faults)


@dataclass
class _Events:
    columns: Columns
    record: np.ndarray
    faults: Faults
    used: dict[str, set[KeyPath]] | None

    def expand(self, lists: dict[int, list[Any]], names: FieldNames, of_items: bool) -> None:
        """Replace each row in `lists` by a row for each entry. Entries inherit the fields that they lack."""
        sizes = self._sizes(lists)
        starts = sizes.cumsum() - sizes
        parents = np.repeat(np.arange(len(sizes)), sizes)
        self.record = self.record[parents]
        self.faults = {int(starts[row]): fault for row, fault in self.faults.items()}
        rows = parents.tolist()
        inherited = {field: list(map(column.__getitem__, rows)) for field, column in self.columns.items()}
        entries: list[Any] = [_EMPTY_OBJECT] * len(rows)
        for row, entry_list in lists.items():
            start = int(starts[row])
            entries[start : start + len(entry_list)] = entry_list
            if "event_id" in inherited:
                _number_event_ids(inherited["event_id"], start, len(entry_list))
            # An order's price, or a list's position, is not that of each of its items.
            for field in inherited.keys() & ("price", "position") if len(entry_list) > 1 else ():
                inherited[field][start : start + len(entry_list)] = [None] * len(entry_list)
        for row in [row for row, entry in enumerate(entries) if type(entry) is not dict]:
            if not of_items:
                self.faults[row] = not_an_object(entries[row])
            entries[row] = {"item_id": entries[row]} if of_items else _EMPTY_OBJECT
        if not of_items and any(map(contains, entries, repeat("name"))):
            entries = [_with_ga4_type(entry) for entry in entries]
        self.columns = _extract(entries, names, inherited, self.used)

    def _sizes(self, lists: dict[int, list[Any]]) -> np.ndarray:
        """Count the rows that each row becomes. A record with too many becomes one, which is rejected."""
        for row in lists.keys() & self.faults.keys():
            del lists[row]
        sizes = np.ones(len(self.record), np.int64)
        sizes[list(lists)] = list(map(len, lists.values()))
        # Each event gets a copy of the record's text, so a small record could otherwise fill the memory.
        copied = np.zeros(len(self.record), np.int64)
        for column in self.columns.values():
            copied[list(lists)] += np.array(
                [len(column[row]) if type(column[row]) is str else 0 for row in lists], np.int64
            )
        too_many = np.bincount(self.record, sizes) > MAX_EVENTS_PER_RECORD
        for record in np.flatnonzero(
            too_many | (np.bincount(self.record, copied * (sizes - 1)) > MAX_COPIED_TEXT)
        ):
            first, end = np.searchsorted(self.record, [record, record + 1]).tolist()
            for row in range(first, end):
                lists.pop(row, None)
                self.faults.pop(row, None)
            sizes[first:end] = 0
            sizes[first], self.faults[first] = 1, _TOO_MANY if too_many[record] else _TOO_MUCH_COPIED
        return sizes


def _with_ga4_type(event: Object) -> Object:
    return event | {"event_name": event.get("name")} if event.keys() <= GA4_EVENT_KEYS else event


def _as_object(parameters: list[Any] | None) -> Object:
    """Merge a list of objects. One such as {"key": "a", "value": {"int_value": 1}} stands for {"a": 1}."""
    merged: Object = {}
    for entry in parameters or ():
        if type(entry) is not dict:
            continue
        if type(key := entry.get("key")) is str and type(typed := entry.get("value")) is dict:
            merged[key] = next((value for value in typed.values() if value is not None), None)
        else:
            merged |= entry
    return merged


def _number_event_ids(event_ids: list[Any], start: int, count: int) -> None:
    """Add #1, #2, … to an inherited event id, so that a purchase's products are not taken for duplicates."""
    shared = id_text(event_ids[start])
    if isinstance(shared, str) and shared.strip():
        event_ids[start + 1 : start + count] = [f"{shared}#{n}" for n in range(1, count)]


def _take_lists(columns: Columns, field: str, mapped: bool) -> dict[int, list[Any]]:
    """Remove the column `field`, and return its lists that are to be expanded, by row.

    An event with its own item or query is not expanded, unless --field names the list: such a list is
    what was shown beside the item.
    """
    lists = {row: value for row, value in enumerate(columns.pop(field, ())) if value}
    for column in () if mapped else filter(None, (columns.get("item_id"), columns.get("query"))):
        lists = {row: value for row, value in lists.items() if column[row] in (None, "")}
    if field == "items" and list in set(map(type, items := columns.get("item_id", []))):
        for row in [row for row, item in enumerate(items) if type(item) is list]:
            lists[row], items[row] = items[row] or [None], None
    return lists


def _extract(
    objects: list[Object], names: FieldNames, inherited: Columns, used: dict[str, set[KeyPath]] | None
) -> Columns:
    """Return a column for each field that `objects` hold, with `inherited` columns as the last choice."""
    holders: dict[KeyPath, list[Object]] = {}
    if not _find_paths(objects, names, (), "", holders):
        return _extract_in_halves(objects, names, inherited, used)
    chosen = names.choose(holders)
    if used is not None:
        for field, paths in chosen.items():
            used.setdefault(field, set()).update(paths)

    def read(field: str, path: KeyPath) -> list[Any]:
        cells = list(map(dict.get, holders[path], repeat(path[-1])))
        # In {"event": {"sku": 1}}, `event` is an envelope and not the event type. An object in place of a
        # timestamp is kept, so that it is rejected.
        if field != "timestamp" and names.is_parent(path) and dict in set(map(type, cells)):
            return [None if type(cell) is dict else cell for cell in cells]
        return cells

    found = {field: [read(field, path) for path in paths] for field, paths in chosen.items()}
    for field in found.keys() & _LISTS:
        found[field] = [[cell if type(cell) is list else None for cell in cells] for cells in found[field]]
    if len(types := found.get("event_type", ())) > 1 and any(map(contains, types, repeat(GENERIC_TYPE))):
        specific = [[None if cell == GENERIC_TYPE else cell for cell in cells] for cells in types]
        found["event_type"] = [*specific, *types]
    if len(event_ids := found.get("event_id", [])) > 1:
        _prefer_insert_ids(event_ids, chosen["event_id"])
    sessions = found.pop(SESSION, None)
    for field, column in inherited.items():
        found.setdefault(field, []).append(column)
    if sessions:
        paths = [path for field in VISITOR_FIELDS for path in chosen.get(field, [])]
        keys = [map(contains, holders[path], repeat(path[-1])) for path in paths]
        above = [map(is_not, inherited[field], repeat(None)) for field in inherited.keys() & _VISITOR_KEYS]
        named = list(map(any, zip([False] * len(objects), *keys, *above, strict=True)))
        pairs = list(zip(best_of(SESSION, sessions), named, strict=True))
        found.setdefault("user_id", []).append([None if known else session for session, known in pairs])
        if any(named):
            found.setdefault(SESSION, []).append([session for session, _ in pairs])
    return {field: best_of(field, columns) for field, columns in found.items()}


def _prefer_insert_ids(columns: list[list[Any]], paths: list[KeyPath]) -> None:
    """Replace an integer `event_id` by the `insert_id` beside it. Amplitude's is a counter of each device."""
    by_name = {plain_name("".join(path)): column for path, column in zip(paths, columns, strict=True)}
    if (counters := by_name.get("eventid")) and (inserts := by_name.get("insertid")):
        pairs = zip(counters, inserts, strict=True)
        counters[:] = [insert if type(own) is int and insert else own for own, insert in pairs]


def _find_paths(
    objects: list[Object],
    names: FieldNames,
    above: KeyPath,
    prefix: str,
    holders: dict[KeyPath, list[Object]],
) -> bool:
    """Add to `holders` each known path, with the objects in which to look up its last key.

    Return False if the batch has too many paths. Each costs a pass over the batch, so one odd record would
    slow down all the others.
    """
    for key in set().union(*objects):
        name, path = prefix + plain_name(key), (*above, key)
        if not (names.fields_of(name) or name in names.parents):
            continue
        holders[path] = objects
        if len(holders) > _MAX_PATHS and len(objects) > 1:
            return False
        if name in names.parents and key:
            children: list[Any] = list(map(dict.get, objects, repeat(key)))
            if dict not in (types := set(map(type, children))):
                continue
            if len(types) > 1:
                children = [child if type(child) is dict else _EMPTY_OBJECT for child in children]
            if not _find_paths(children, names, path, name, holders):
                return False
    return True


def _extract_in_halves(
    objects: list[Object], names: FieldNames, inherited: Columns, used: dict[str, set[KeyPath]] | None
) -> Columns:
    halves = []
    for half in (slice(len(objects) // 2), slice(len(objects) // 2, None)):
        above = {field: column[half] for field, column in inherited.items()}
        halves.append((_extract(objects[half], names, above, used), [None] * len(objects[half])))
    fields = {field for columns, _ in halves for field in columns}
    return {field: list(chain(*(columns.get(field, none) for columns, none in halves))) for field in fields}
