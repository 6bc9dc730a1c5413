"""A log as the backtest reads it: numbered items, visitors and sessions, in time order."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from offline_training.data.dataset import dataset_of
from streams.jit.kernels import Ints, Longs, kernel
from streams.jit.strings import keys_of
from streams.settings import BehaviourSettings

NONE = -1
LOOK_BACK = 200  # at most this many of a visitor's events are searched for their recent items


class Timeline(NamedTuple):
    """Items are numbered in order of first appearance, so that later events never break a tie."""

    items: Ints  # (events,); NONE for an event that has no item
    times_ms: Longs  # (events,)
    visitors: Ints  # (events,)
    sessions: Ints  # (events,)
    previous: Ints  # (events,): the visitor's event before this one, or NONE
    following: Ints  # (events,): the session's next event, or NONE
    item_keys: Longs  # (items,)


def timeline_of(log: pa.Table, behaviour: BehaviourSettings) -> Timeline:
    """Build the timeline of a log of EVENT_SCHEMA that is in time order."""
    dataset = dataset_of(log, len(log), behaviour)
    rows, sizes = dataset.rows, np.diff(dataset.visitor_bounds)

    def by_time(values: np.ndarray) -> Ints:
        ordered = np.empty(len(rows), np.int32)
        ordered[rows] = values
        return ordered

    items = by_time(dataset.items)
    appearance = np.argsort(np.unique(items[items != NONE], return_index=True)[1])
    previous = np.roll(rows, 1)
    previous[dataset.visitor_bounds[:-1]] = NONE
    return Timeline(
        np.append(np.argsort(appearance), NONE).astype(np.int32)[items],
        np.array(log["timestamp"].to_numpy()),
        by_time(np.repeat(np.arange(len(sizes)), sizes)),
        by_time(np.cumsum(dataset.opens_session) - 1),
        by_time(previous),
        by_time(np.where(np.roll(dataset.opens_session, -1), NONE, np.roll(rows, -1))),
        keys_of(dataset.item_ids)[appearance],
    )


def numbers_of(timeline: Timeline, keys: Longs) -> Ints:
    """Return the item number for each item key, or NONE if the log lacks the item."""
    order = np.argsort(timeline.item_keys)
    numbers = order[np.searchsorted(timeline.item_keys, keys, sorter=order) % len(order)]
    return np.where(timeline.item_keys[numbers] == keys, numbers, NONE).astype(np.int32)


def item_counts(timeline: Timeline, end: int) -> Longs:
    """Count each item among the events before `end`."""
    items = timeline.items[:end]
    return np.bincount(items[items != NONE], minlength=len(timeline.item_keys))


@kernel
def contains(items: Ints, item: int) -> bool:
    at = 0
    while at < len(items) and items[at] != item:
        at += 1
    return at < len(items)


@kernel
def recent_items(timeline: Timeline, baskets: Ints, event: int, out: Ints) -> int:
    """Fill `out` with the distinct items of `event`'s basket up to it, newest first; return how many.

    `baskets` is the timeline's sessions or its visitors.
    """
    size, basket = 0, baskets[event]
    for _ in range(LOOK_BACK):
        if event == NONE or baskets[event] != basket or size == len(out):
            break
        if timeline.items[event] != NONE and not contains(out[:size], timeline.items[event]):
            out[size] = timeline.items[event]
            size += 1
        event = timeline.previous[event]
    return size
