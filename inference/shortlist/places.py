"""The shortlist: the distinct candidates of one list, each at a place. Its size is bounded."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inference.model.visitor import Vocabulary
from streams.jit.kernels import Ints, Longs, step, wide
from streams.jit.prefetch import prefetch
from streams.jit.strings import NO_KEY
from streams.signals.counters import NO_SLOT, SLOT_MASK

ROOM = 256  # places for what the sources nominate; the rest is left out
PLACES = 800  # in all: with what the catalogue nominates, and enough to fill the longest list

BARRED, ABSENT = -1, -2
_SLOT_BITS = 12  # well above the stored events, the excluded items and PLACES together


class Shortlist(NamedTuple):
    """Distinct items by place, and a hash set of their keys that a new `stamp` empties."""

    size: Longs  # (1,)
    limit: Longs  # (1,): the most places that may be taken
    keys: Longs
    items: Ints  # its number in the model, or -1
    slots: Ints  # among the live signals, or NO_SLOT
    refs: Ints  # its ref there, once `link` has set it, or -1
    by_slot: NDArray[np.int16]  # (slots,): a place, which counts only if `refs` agrees
    events: Ints  # the visitor's event that nominated it, or -1
    stamp: Ints  # (1,)
    table: Ints  # (hash slots, 2): the stamp, and a place or BARRED
    table_keys: Longs  # (hash slots,)


def new_shortlist(slots: int) -> Shortlist:
    return Shortlist(
        size=np.zeros(1, np.int64),
        limit=np.zeros(1, np.int64),
        keys=np.empty(PLACES, np.int64),
        items=np.empty(PLACES, np.int32),
        slots=np.empty(PLACES, np.int32),
        refs=np.empty(PLACES, np.int32),
        by_slot=np.zeros(slots, np.int16),
        events=np.empty(PLACES, np.int32),
        stamp=np.zeros(1, np.int32),
        table=np.zeros((1 << _SLOT_BITS, 2), np.int32),
        table_keys=np.zeros(1 << _SLOT_BITS, np.int64),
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
def link(shortlist: Shortlist, place: int, ref: int) -> None:
    """Note which live item is at a place."""
    shortlist.slots[place], shortlist.refs[place], shortlist.by_slot[ref & SLOT_MASK] = (
        ref & SLOT_MASK,
        ref,
        place,
    )


@step
def place_of_ref(shortlist: Shortlist, ref: int) -> int:
    """Return a linked item's place, or ABSENT, without a look at the far larger table of live items."""
    place = np.int64(shortlist.by_slot[np.uint64(ref & SLOT_MASK)])
    return place if (place < shortlist.size[0]) & (shortlist.refs[np.uint64(place)] == ref) else ABSENT  # type: ignore[return-value]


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
    if size >= shortlist.limit[0]:
        return max(place_of(shortlist, key), BARRED)
    place = _enter(shortlist, key, size)
    if place == size:
        shortlist.keys[size], shortlist.items[size], shortlist.slots[size] = key, item, slot
        shortlist.events[size], shortlist.refs[size] = event, -1
        shortlist.size[0] = size + 1
    return place


@step
def add_known(shortlist: Shortlist, vocabulary: Vocabulary, items: Ints) -> None:
    """Add items by their numbers in the model, skipping negative ones."""
    for item in items:
        prefetch(vocabulary.cards, item)
    for item in items:
        if item >= 0:
            add(shortlist, vocabulary.cards[item].key, wide(item), NO_SLOT, -1)


@step
def empty(shortlist: Shortlist) -> None:
    shortlist.size[0], shortlist.limit[0] = 0, ROOM
    shortlist.stamp[0] = shortlist.stamp[0] % 0x7FFF_FFF0 + 1
    if shortlist.stamp[0] == 1:
        shortlist.table[:] = 0
    bar(shortlist, NO_KEY)


@step
def bar(shortlist: Shortlist, key: int) -> None:
    _enter(shortlist, key, BARRED)
