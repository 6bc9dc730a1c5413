"""A hash table from keys (see `streams.jit.strings`) to their indices in an array, for kernels."""

from typing import TypeAlias

import numpy as np

from streams.jit.kernels import Longs, kernel, step
from streams.jit.prefetch import prefetch

ABSENT = -1

# (slots, 2): a key and its index. The number of slots is a power of two, and at most half are used.
Lookup: TypeAlias = Longs


@step
def expect(lookup: Lookup, key: int) -> None:
    """Prefetch the slot of a key that will soon be looked up."""
    prefetch(lookup, key & (len(lookup) - 1))


@step
def _slot_of(lookup: Lookup, key: int) -> int:
    mask = len(lookup) - 1
    slot = key & mask
    while lookup[slot, 1] != ABSENT and lookup[slot, 0] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def find(lookup: Lookup, key: int) -> int:
    """Return the index of `key`, or ABSENT."""
    return int(lookup[_slot_of(lookup, key), 1])


@kernel
def enter(lookup: Lookup, key: int, place: int) -> int:
    """Insert `key` with the index `place` if it is new, and return its index. The table must have room."""
    slot = _slot_of(lookup, key)
    if lookup[slot, 1] == ABSENT:
        lookup[slot, 0], lookup[slot, 1] = key, place
    return int(lookup[slot, 1])


@kernel
def _fill(lookup: Lookup, keys: Longs) -> None:
    lookup[:] = ABSENT
    for place in range(len(keys)):
        enter(lookup, keys[place], place)


def lookup_of(keys: Longs, room: int = 0) -> Lookup:
    """Build a table of distinct keys, with capacity for at least `room` keys."""
    lookup = np.empty((1 << (2 * max(len(keys), room)).bit_length(), 2), np.int64)
    _fill(lookup, keys)
    return lookup
