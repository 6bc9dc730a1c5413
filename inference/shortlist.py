"""The items worth scoring for one visitor. Their number does not depend on the catalogue's size."""

from typing import NamedTuple

import numpy as np

from inference.settings import RankingSettings
from inference.vectors import select_best
from inference.visitor import RECENT_EVENTS, Visitor, Vocabulary
from streams.kernels import Floats, Ints, Longs, Record, step
from streams.lookup import find
from streams.signals import NO_SLOT
from streams.texts import NO_KEY
from streams.views import Views

NEIGHBOURS = (40, 16, 8)  # taken from the newest known items, newest first
LEADING_STATES = 3
RECENCY_DECAY = 0.75  # an event's weight over that of the next
ROOM = 256  # places, besides those for `top_k`; what is nominated beyond them is left out

BARRED, ABSENT = -1, -2
_SLOT_BITS = 12  # twice the kept events and the longest shortlist together


class Shortlist(NamedTuple):
    """Distinct items by place, and a hash set of their keys that a new `stamp` empties."""

    top_k: int
    exclude_seen: bool
    size: Longs  # (1,)
    keys: Longs
    items: Ints  # its number in the model, or -1
    slots: Ints  # among the live signals, or NO_SLOT
    events: Ints  # one of the visitor's on it, if it came from there, or -1
    recency: Floats  # the decayed count of the visitor's events on it
    stamp: Ints  # (1,)
    table: Ints  # (hash slots, 2): the stamp, and a place or BARRED
    table_keys: Longs  # (hash slots,)
    states: Ints  # (LEADING_STATES,), working space


def new_shortlist(settings: RankingSettings) -> Shortlist:
    room = ROOM + settings.top_k
    return Shortlist(
        *(settings.top_k, settings.exclude_seen, np.zeros(1, np.int64), np.empty(room, np.int64)),
        *(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.int32)),
        *(np.empty(room, np.float32), np.zeros(1, np.int32), np.zeros((1 << _SLOT_BITS, 2), np.int32)),
        *(np.zeros(1 << _SLOT_BITS, np.int64), np.empty(LEADING_STATES, np.int32)),
    )


@step
def _probe(shortlist: Shortlist, key: int) -> int:
    at = np.uint64(key) & np.uint64((1 << _SLOT_BITS) - 1)
    while shortlist.table[at, 0] == shortlist.stamp[0] and shortlist.table_keys[at] != key:
        at = (at + np.uint64(1)) & np.uint64((1 << _SLOT_BITS) - 1)
    return at  # type: ignore[return-value]


@step
def place_of(shortlist: Shortlist, key: int) -> int:
    """Return the key's place, or BARRED, or ABSENT."""
    at = _probe(shortlist, key)
    return int(shortlist.table[at, 1]) if shortlist.table[at, 0] == shortlist.stamp[0] else ABSENT


@step
def _enter(shortlist: Shortlist, key: int, place: int) -> int:
    at = _probe(shortlist, key)
    if shortlist.table[at, 0] != shortlist.stamp[0]:
        shortlist.table[at, 0], shortlist.table[at, 1], shortlist.table_keys[at] = (
            shortlist.stamp[0],
            place,
            key,
        )
    return int(shortlist.table[at, 1])


@step
def add(shortlist: Shortlist, key: int, item: int, slot: int, event: int) -> int:
    """Add an item unless it is there or barred, and return its place or BARRED."""
    size = shortlist.size[0]
    if size == len(shortlist.keys):
        return max(place_of(shortlist, key), BARRED)
    place = _enter(shortlist, key, size)
    if place == size:
        shortlist.keys[size], shortlist.items[size], shortlist.slots[size] = key, item, slot
        shortlist.events[size], shortlist.recency[size] = event, 0
        shortlist.size[0] = size + 1
    return place


@step
def add_known(shortlist: Shortlist, vocabulary: Vocabulary, items: Ints) -> None:
    for item in items:
        if item >= 0:
            add(shortlist, vocabulary.keys[item], np.int64(item), NO_SLOT, -1)  # type: ignore[arg-type]


@step
def begin(shortlist: Shortlist, views: Views, view: Record) -> None:
    """Empty the shortlist, and bar what this view's list must not hold."""
    shortlist.size[0] = 0
    shortlist.stamp[0] = shortlist.stamp[0] % 0x7FFF_FFF0 + 1
    if shortlist.stamp[0] == 1:
        shortlist.table[:] = 0
    _enter(shortlist, NO_KEY, BARRED)
    _enter(shortlist, views.events[view.event].item, BARRED)
    for event in views.kept[view.start : view.end if shortlist.exclude_seen else view.start]:
        _enter(shortlist, views.events[event].item, BARRED)


@step
def add_recent(shortlist: Shortlist, views: Views, view: Record, visitor: Visitor) -> None:
    weight = 1 - RECENCY_DECAY
    for age in range(1, min(view.end - view.start, RECENT_EVENTS) + 1):
        event = np.int64(views.kept[view.end - age])
        place = add(shortlist, views.events[event].item, np.int64(visitor.recent[-age]), NO_SLOT, event)  # type: ignore[arg-type]
        if place != BARRED:
            shortlist.recency[place] += weight
        weight *= RECENCY_DECAY


@step
def add_older(shortlist: Shortlist, vocabulary: Vocabulary, views: Views, view: Record, size: int) -> None:
    """Add the visitor's own items, newest first, until the shortlist has `size`."""
    for event in views.kept[view.start : view.end][::-1]:
        if shortlist.size[0] >= size:
            break
        key = views.events[event].item
        if place_of(shortlist, key) == ABSENT:
            add(shortlist, key, find(vocabulary.items, key), NO_SLOT, np.int64(event))  # type: ignore[arg-type]


@step
def add_neighbours(
    shortlist: Shortlist, vocabulary: Vocabulary, neighbours: Ints, recent: Ints, part: float
) -> None:
    """Add that `part` of the usual number of neighbours."""
    taken, previous = 0, -1
    for item in recent[::-1]:
        if item >= 0 and item != previous and taken < len(NEIGHBOURS):
            add_known(shortlist, vocabulary, neighbours[item, : int(NEIGHBOURS[taken] * part)])
            taken, previous = taken + 1, item


@step
def add_state_items(
    shortlist: Shortlist, vocabulary: Vocabulary, state_items: Ints, forecast: Floats, count: int
) -> None:
    states = shortlist.states[: select_best(forecast, shortlist.states)]
    total = 0.0
    for state in states:
        total += forecast[state]
    for state in states:
        add_known(shortlist, vocabulary, state_items[state, : int(forecast[state] / total * count)])


@step
def add_popular(shortlist: Shortlist, vocabulary: Vocabulary, popular: Ints, count: int) -> None:
    """Add the first `count`, and as many more as it takes to fill a list."""
    for rank in range(len(popular)):
        if rank >= count and shortlist.size[0] >= shortlist.top_k:
            break
        add_known(shortlist, vocabulary, popular[rank : rank + 1])
