"""Which key or column holds which field of a click.

Names are compared without case and punctuation, and a path is its steps run together. So `userId`,
`User ID` and `{"user": {"id": …}}` are one name, and a column `properties.sku` is the nested key.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeAlias

from streams.clicks.settings import VISITOR_FIELDS, ClickSettings

Path: TypeAlias = tuple[str, ...]

# The user of a record that has no key for a visitor, and the anonymous id of one whose keys are empty.
SESSION = "session_id"

# Best first.
_USUAL = {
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
_LONGEST_NAME = 256


@lru_cache(maxsize=4096)
def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def plain_name(name: str) -> str:
    return _squeezed(name[:_LONGEST_NAME])


def _plain_path(path: Path) -> str:
    return "".join(map(plain_name, path))


class Vocabulary:
    """The names to look for at one level of a record: the user's own, then the usual ones."""

    def __init__(self, own: Mapping[str, list[str]], usual: Mapping[str, list[str]]) -> None:
        self._meanings: dict[str, dict[str, tuple[int, str]]] = {}  # name -> field -> rank, spelling
        self.parents: set[str] = set()  # names of objects that may hold a field
        taken = {plain_name(name) for names in own.values() for name in names}
        for field in {*own, *usual}:
            free = [name for name in usual.get(field, []) if plain_name(name) not in taken]
            for rank, name in enumerate(own.get(field, []) + free):
                self._meanings.setdefault(plain_name(name), {}).setdefault(field, (rank, name))
                self.parents.update(plain_name(name[: step.start()]) for step in re.finditer("[._]", name))

    def fields_of(self, name: str) -> Iterable[str]:
        """Return the fields that a plain name may hold."""
        return self._meanings.get(name, ())

    def is_parent(self, path: Path) -> bool:
        return _plain_path(path) in self.parents

    def choose(self, paths: Iterable[Path]) -> dict[str, list[Path]]:
        """Return each field's paths, best first. The order of two paths never depends on the others."""
        ranked = sorted(
            (rank, ".".join(path) != spelling, path, field)
            for path in paths
            for field, (rank, spelling) in self._meanings.get(_plain_path(path), {}).items()
        )
        chosen: dict[str, list[Path]] = {}
        for *_, path, field in ranked:
            chosen.setdefault(field, []).append(path)
        return chosen


class FieldMapping:
    """The vocabularies of a record, of an entry in its list of events, and of one in its list of items."""

    def __init__(self, settings: ClickSettings) -> None:
        self.given = {field: re.sub(r"\[\*?]", "", place) for field, place in settings.field.items()}
        usual = {field: _usual_names(field) for field in _USUAL if self.given.get(field) != ""}
        if self.given.get("anonymous_id") == "":  # no anonymous visitors are wanted
            del usual[SESSION]
        own = {field: [place] for field, place in self.given.items() if place}

        # A path such as products.id may lead through a list: of events if other fields share it.
        above_item = _parents(self.given.get("item_id", ""))
        others = [place for field, place in self.given.items() if field != "item_id"]
        shared = [name for name in above_item if any(name in _parents(place) for place in others)]
        lists = {"events": shared, "items": [name for name in above_item if name not in shared]}
        known = {plain_name(name) for name in own.get("events", []) + usual.get("events", [])}
        for field, names in lists.items():
            own.setdefault(field, []).extend(name for name in names if plain_name(name) not in known)
        self.record = Vocabulary(own, usual)

        in_event = _inside(own["events"] + usual.get("events", []), own)
        self.event = Vocabulary(in_event, usual)
        in_item = _inside(in_event["items"] + usual.get("items", []), in_event)
        self.item = Vocabulary(
            {field: in_item.get(field, []) for field in ("item_id", "value")},
            {"item_id": [*usual.get("item_id", []), "id"], "value": usual.get("value", [])},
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
        return {field: int(place) for field, place in self.given.items() if re.fullmatch("[0-9]{1,9}", place)}


def _usual_names(field: str) -> list[str]:
    names = _USUAL[field].split()
    # Inside an envelope, `value` is whatever the tracker's user chose to put there.
    nested = ["rating"] if field == "value" else names
    return names + [f"{envelope}.{name}" for envelope in _ENVELOPES for name in nested]


def _parents(place: str) -> list[str]:
    return [place[: dot.start()] for dot in re.finditer(r"\.", place)]


def _inside(lists: list[str], own: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Add to each of the user's paths what is left of it inside one of these lists."""
    plain = set(map(plain_name, lists))
    return {
        field: [
            place[len(parent) + 1 :]
            for place in places
            for parent in _parents(place)
            if plain_name(parent) in plain
        ]
        + places
        for field, places in own.items()
    }
