"""The items worth scoring for one visitor. Their number does not depend on the catalogue's size."""

from typing import NamedTuple

import numpy as np

from inference.model import Candidates
from inference.settings import RankingSettings
from inference.vectors import select_best
from inference.visitor import RECENT_EVENTS, Visitor
from streams.kernels import Floats, Ints, Longs, Record, kernel
from streams.lookup import Lookup, find
from streams.texts import NO_KEY
from streams.views import Views

NEIGHBOURS = (40, 16, 8)  # taken from the newest known items, newest first
LEADING_STATES = 3
STATE_ITEMS = 24  # at least; shared among the leading states by their probability
POPULAR_ITEMS = 10
RECENCY_DECAY = 0.75  # an event's weight over that of the next

_SLOT_BITS = 12  # twice the kept events and the longest shortlist together
_BARRED = -1


class Shortlist(NamedTuple):
    """Distinct items, and a hash set of them that a new `stamp` empties."""

    top_k: int
    exclude_seen: bool
    size: Longs  # (1,)
    items: Ints  # as in `Lists.items`
    recency: Floats  # of each item: the decayed count of the visitor's events on it
    stamp: Longs  # (1,)
    slots: Longs  # (slots, 3): the stamp, the item's identity, and its place in `items` or _BARRED
    states: Ints  # (LEADING_STATES,), working space


def new_shortlist(settings: RankingSettings) -> Shortlist:
    room = RECENT_EVENTS + sum(NEIGHBOURS) + STATE_ITEMS + POPULAR_ITEMS + settings.top_k
    return Shortlist(
        settings.top_k,
        settings.exclude_seen,
        np.zeros(1, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
        np.zeros(1, np.int64),
        np.zeros((1 << _SLOT_BITS, 3), np.int64),
        np.empty(LEADING_STATES, np.int32),
    )


@kernel
def _place_of(shortlist: Shortlist, identity: int, place_if_new: int) -> int:
    """An item's identity is its number in the model or, if it has none, its key."""
    slots, stamp, mask = shortlist.slots, shortlist.stamp[0], (1 << _SLOT_BITS) - 1
    slot = (identity * 0x9E3779B1 >> 20) & mask
    while slots[slot, 0] == stamp:
        if slots[slot, 1] == identity:
            return int(slots[slot, 2])
        slot = (slot + 1) & mask
    slots[slot, 0], slots[slot, 1], slots[slot, 2] = stamp, identity, place_if_new
    return place_if_new


@kernel
def _add(shortlist: Shortlist, identity: int, item: int) -> int:
    """Add an item unless it is there or barred, and return its place."""
    size = shortlist.size[0]
    place = _place_of(shortlist, identity, size)
    if place == size:
        shortlist.items[size], shortlist.recency[size] = item, 0
        shortlist.size[0] = size + 1
    return place


@kernel
def _add_known(shortlist: Shortlist, items: Ints) -> None:
    for item in items:
        if item >= 0:
            _add(shortlist, np.int64(item), np.int64(item))  # type: ignore[arg-type]


@kernel
def _add_own(shortlist: Shortlist, views: Views, event: int, item: int) -> int:
    """Add the item of one of the visitor's events, whose number in the model is `item`."""
    if item >= 0:
        return _add(shortlist, item, item)
    key = views.events[event].item
    return _add(shortlist, key, ~event) if key != NO_KEY else _BARRED


@kernel
def _bar(shortlist: Shortlist, lookup: Lookup, key: int) -> None:
    if key != NO_KEY:  # which would pass for the model's item 0
        item = find(lookup, key)
        _place_of(shortlist, item if item >= 0 else key, _BARRED)


@kernel
def _add_recent(shortlist: Shortlist, views: Views, history: Ints, recent: Ints) -> None:
    weight = 1 - RECENCY_DECAY
    for age in range(1, min(len(history), len(recent)) + 1):
        place = _add_own(shortlist, views, history[-age], recent[-age])
        if place != _BARRED:
            shortlist.recency[place] += weight
        weight *= RECENCY_DECAY


@kernel
def _add_neighbours(shortlist: Shortlist, neighbours: Ints, recent: Ints) -> None:
    taken, previous = 0, -1
    for item in recent[::-1]:
        if item >= 0 and item != previous and taken < len(NEIGHBOURS):
            _add_known(shortlist, neighbours[item, : NEIGHBOURS[taken]])
            taken, previous = taken + 1, item


@kernel
def _add_state_items(shortlist: Shortlist, state_items: Ints, forecast: Floats) -> None:
    states = shortlist.states[: select_best(forecast, shortlist.states)]
    total = 0.0
    for state in states:
        total += forecast[state]
    for state in states:
        share = forecast[state] / total
        _add_known(shortlist, state_items[state, : int(share * max(STATE_ITEMS, shortlist.top_k))])


@kernel
def gather(
    candidates: Candidates, lookup: Lookup, views: Views, view: Record, visitor: Visitor, out: Shortlist
) -> None:
    """Refill `out` for one view: with `top_k` items or more, if so many may be shown."""
    history = views.kept[view.start : view.end]
    out.size[0] = 0
    out.stamp[0] += 1
    _bar(out, lookup, views.events[view.event].item)
    for event in history[: len(history) if out.exclude_seen else 0]:
        _bar(out, lookup, views.events[event].item)

    _add_recent(out, views, history, visitor.recent)
    _add_neighbours(out, candidates.neighbours, visitor.recent)
    _add_state_items(out, candidates.state_items, visitor.forecast)
    for rank in range(len(candidates.popular)):
        if rank >= POPULAR_ITEMS and out.size[0] >= out.top_k:
            break
        _add_known(out, candidates.popular[rank : rank + 1])
    for event in history[::-1]:
        if out.size[0] >= out.top_k:
            break
        _add_own(out, views, event, find(lookup, views.events[event].item))
