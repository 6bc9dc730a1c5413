"""Find the key or column that holds each field of a click.

Names are compared without case and punctuation, and the keys of a path are concatenated. So `userId`,
`User ID` and `{"user": {"id": …}}` all match, and a column `properties.sku` matches the nested key.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeAlias

from streams.clicks.settings import VISITOR_FIELDS, ClickSettings

KeyPath: TypeAlias = tuple[str, ...]

# A fallback field. It becomes `user_id` in a record with no visitor key, and `anonymous_id` in a record
# whose visitor keys are empty.
SESSION = "session_id"

# The built-in names of each field, best first.
_BUILT_IN = {
    "user_id": "user_id visitor_id customer_id member_id shopper_id distinct_id uid user visitor customer",
    "anonymous_id": "anonymous_id anon_id user_pseudo_id device_id",
    SESSION: "client_id cookie_id session_id session user_session visit_id",
    "item_id": "item_id product_id sku sku_id article_id click_article_id content_id movie_id video_id "
    "track_id song_id book_id listing_id asin isbn aid iid product_sku item_sku item product",
    "event_type": "event_type event_name event action_type action behavior_type behaviour_type behavior "
    "behaviour interaction_type interaction type",
    "timestamp": "timestamp event_time event_timestamp ts timestamp_ms ts_ms time_ms click_timestamp "
    "datetime occurred_at original_timestamp created_at unix_time epoch time event_date date",
    "event_id": "event_id message_id insert_id",
    "query": "query search_query search_term",
    "value": "value rating event_value",
    "events": "events batch",
    "items": "items products item_ids product_ids line_items skus",
}
_ENVELOPES = ("properties", "event_properties", "data", "payload", "event", "ecommerce")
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
        built_in = {field: _built_in_names(field) for field in _BUILT_IN if self.given.get(field) != ""}
        if self.given.get("anonymous_id") == "":  # no anonymous visitors are wanted
            del built_in[SESSION]
        custom = {field: [path] for field, path in self.given.items() if path}

        # A path such as products.id may lead through a list. It is a list of events if another field's path
        # leads through it too, and a list of items otherwise.
        above_item = _parents(self.given.get("item_id", ""))
        others = [path for field, path in self.given.items() if field != "item_id"]
        shared = [name for name in above_item if any(name in _parents(path) for path in others)]
        lists = {"events": shared, "items": [name for name in above_item if name not in shared]}
        known = {plain_name(name) for name in custom.get("events", []) + built_in.get("events", [])}
        for field, names in lists.items():
            custom.setdefault(field, []).extend(name for name in names if plain_name(name) not in known)
        self.record = FieldNames(custom, built_in)

        in_event = _inside(custom["events"] + built_in.get("events", []), custom)
        self.event = FieldNames(in_event, built_in)
        in_item = _inside(in_event["items"] + built_in.get("items", []), in_event)
        self.item = FieldNames(
            {field: in_item.get(field, []) for field in ("item_id", "value")},
            {"item_id": [*built_in.get("item_id", []), "id"], "value": built_in.get("value", [])},
        )

    def columns(self, names: list[str]) -> dict[str, list[int]]:
        """Return the positions of each field's columns, best first, in a table with these column names."""
        numbered = {field: number - 1 for field, number in self.numbers.items() if number <= len(names)}
        chosen = self.record.choose((name,) for at, name in enumerate(names) if at not in numbered.values())
        found = {field: [names.index(name) for (name,) in paths] for field, paths in chosen.items()}
        found |= {field: [at] for field, at in numbered.items()}
        if sessions := found.pop(SESSION, None):
            field = "anonymous_id" if found.keys() & VISITOR_FIELDS else "user_id"
            found.setdefault(field, []).extend(sessions)
        return found

    @property
    def numbers(self) -> dict[str, int]:
        """The fields that are given as column numbers, which count from 1."""
        return {field: int(path) for field, path in self.given.items() if re.fullmatch("[0-9]{1,9}", path)}


def _built_in_names(field: str) -> list[str]:
    names = _BUILT_IN[field].split()
    # Inside an envelope, a key `value` can mean anything, so only `rating` is read there.
    nested = ["rating"] if field == "value" else names
    return names + [f"{envelope}.{name}" for envelope in _ENVELOPES for name in nested]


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
