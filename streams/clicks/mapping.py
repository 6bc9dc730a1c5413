"""Find the key or column that holds each field of a click.

Names are compared without case and punctuation, and the keys of a path are concatenated. So `userId`,
`User ID` and `{"user": {"id": …}}` all match, and a column `properties.sku` matches the nested key.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeAlias

from streams.clicks.field_names import (
    COMMON_NAMES,
    ENVELOPES,
    ITEM_FIELDS,
    ITEM_NAMES,
    LIST_INDEX,
    PARAMETER_FIELDS,
    PARAMETERS,
    PARAMS_FIELDS,
    PREFERRED_NAMES,
    PREVIOUS_ID,
    SESSION,
    TRACKER_NAMES,
)
from streams.clicks.settings import DETAIL_FIELDS, VISITOR_FIELDS, ClickSettings

KeyPath: TypeAlias = tuple[str, ...]

_MAX_NAME_CHARS = 256


@lru_cache(maxsize=4096)
def _without_punctuation(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def plain_name(name: str) -> str:
    """Return the name as it is compared: in lower case, with only its letters and digits."""
    return _without_punctuation(name[:_MAX_NAME_CHARS])


def _plain_path(path: KeyPath) -> str:
    return "".join(map(plain_name, path))


class FieldNames:
    """The names to look for at one level of a record: those from --field, then the built-in ones."""

    def __init__(self, custom: Mapping[str, list[str]], built_in: Mapping[str, list[str]]) -> None:
        self._meanings: dict[str, dict[str, tuple[int, str]]] = {}  # name -> field -> rank, spelling
        self.parents: set[str] = set()  # names of objects that may hold a field
        taken = {plain_name(name) for names in custom.values() for name in names}
        for field in {*custom, *built_in}:
            free = [name for name in built_in.get(field, []) if plain_name(name) not in taken]
            for rank, name in enumerate(custom.get(field, []) + free):
                self._meanings.setdefault(plain_name(name), {}).setdefault(field, (rank, name))
                self.parents.update(plain_name(name[: step.start()]) for step in re.finditer("[._]", name))

    def fields_of(self, name: str) -> Iterable[str]:
        """Return the fields that a plain name may hold."""
        return self._meanings.get(name, ())

    def is_parent(self, path: KeyPath) -> bool:
        """Return whether an object at this path may hold a field."""
        return _plain_path(path) in self.parents

    def choose(self, paths: Iterable[KeyPath]) -> dict[str, list[KeyPath]]:
        """Return each field's paths, best first. The order of two paths never depends on the others."""
        ranked = sorted(
            (rank, ".".join(path) != spelling, path, field)
            for path in paths
            for field, (rank, spelling) in self._meanings.get(_plain_path(path), {}).items()
        )
        chosen: dict[str, list[KeyPath]] = {}
        for *_, path, field in ranked:
            chosen.setdefault(field, []).append(path)
        return chosen


class FieldMapping:
    """The field names at three levels: a record, an entry of its `events`, and an entry of its `items`."""

    def __init__(self, settings: ClickSettings) -> None:
        self.given = {field: re.sub(r"\[\*?]", "", path) for field, path in settings.field.items()}
        wanted = [field for field in (*COMMON_NAMES, PARAMETERS, PREVIOUS_ID) if self.given.get(field) != ""]
        built_in = {field: _built_in_names(field) for field in wanted}
        if self.given.get("anonymous_id") == "":  # no anonymous visitors are wanted
            del built_in[SESSION], built_in[PREVIOUS_ID]
        custom = {field: [path] for field, path in self.given.items() if path}

        # A path such as products.id may lead through a list. It is a list of events if another field's path
        # leads through it too, and a list of items otherwise.
        above_item = _parents(self.given.get("item_id", ""))
        others = [path for field, path in self.given.items() if field not in ("item_id", *DETAIL_FIELDS)]
        shared = [name for name in above_item if any(name in _parents(path) for path in others)]
        lists = {"events": shared, "items": [name for name in above_item if name not in shared]}
        known = {plain_name(name) for name in custom.get("events", []) + built_in.get("events", [])}
        for field, names in lists.items():
            custom.setdefault(field, []).extend(name for name in names if plain_name(name) not in known)
        self.record = FieldNames(custom, built_in)

        in_event = _inside(custom["events"] + built_in.get("events", []), custom)
        self.event = FieldNames(in_event, built_in)
        in_item = _inside(in_event["items"] + built_in.get("items", []), in_event)
        item_names = {field: built_in.get(field, []) + ITEM_NAMES.get(field, []) for field in ITEM_FIELDS}
        if "position" not in self.given:
            item_names[LIST_INDEX] = ITEM_NAMES[LIST_INDEX]
        self.item = FieldNames({field: in_item.get(field, []) for field in ITEM_FIELDS}, item_names)
        self.parameters = FieldNames(
            {field: custom.get(field, []) for field in PARAMETER_FIELDS},
            {field: built_in.get(field, []) for field in PARAMETER_FIELDS},
        )

    def columns(self, names: list[str]) -> dict[str, list[int]]:
        """Return the positions of each field's columns, best first, in a table with these column names."""
        numbered = {field: number - 1 for field, number in self.numbers.items() if number <= len(names)}
        chosen = self.record.choose((name,) for at, name in enumerate(names) if at not in numbered.values())
        found = {field: [names.index(name) for (name,) in paths] for field, paths in chosen.items()}
        found |= {field: [at] for field, at in numbered.items()}
        if SESSION in found and not found.keys() & VISITOR_FIELDS:
            found["user_id"] = found.pop(SESSION)
        return found

    @property
    def numbers(self) -> dict[str, int]:
        """The fields that are given as column numbers, which count from 1."""
        return {field: int(path) for field, path in self.given.items() if re.fullmatch("[0-9]{1,9}", path)}


def _built_in_names(field: str) -> list[str]:
    names = COMMON_NAMES.get(field, "").split()
    # Inside an envelope, a key `value` can mean anything, so only `rating` is read there.
    nested = ["rating"] if field == "value" else names
    enveloped = [f"{envelope}.{name}" for envelope in ENVELOPES for name in nested]
    enveloped += [f"params.{name}" for name in names if field in PARAMS_FIELDS]
    return PREFERRED_NAMES.get(field, []) + names + enveloped + TRACKER_NAMES.get(field, [])


def _parents(path: str) -> list[str]:
    return [path[: dot.start()] for dot in re.finditer(r"\.", path)]


def _inside(lists: list[str], custom: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Return the custom paths, preceded by their forms relative to an entry of one of these lists."""
    plain = set(map(plain_name, lists))
    return {
        field: [
            path[len(parent) + 1 :]
            for path in paths
            for parent in _parents(path)
            if plain_name(parent) in plain
        ]
        + paths
        for field, paths in custom.items()
    }
