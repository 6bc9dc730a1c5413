"""Chooses the test cases: the events whose lists are scored, each against its session's next item."""

from typing import NamedTuple

import numpy as np

from inference.rank_metrics import is_move
from offline_training.evaluation.timeline import NONE, Timeline
from streams.jit.kernels import Flags, Ints


class Cases(NamedTuple):
    """Events whose session continues with a different item, in time order."""

    events: Ints  # (cases,)
    split: int  # the events before this one are for training
    population: int  # the number of cases before sampling


def cases_of(timeline: Timeline, split: int, end: int, limit: int, seed: int) -> Cases:
    """Find the cases that lie wholly in events `split` to `end`, and sample at most `limit` of them."""
    events = np.arange(split, end, dtype=np.int32)
    events = events[(timeline.following[events] != NONE) & (timeline.following[events] < end)]
    events = events[is_move(timeline.items[events], targets_of(timeline, events), NONE)]
    sample = np.random.default_rng(seed).choice(events, min(limit, len(events)), replace=False)
    return Cases(np.sort(sample), split, len(events))


def targets_of(timeline: Timeline, events: Ints) -> Ints:
    """Return the item of the session's next event, for each of `events`."""
    return timeline.items[timeline.following[events]]


def first_occurrences(timeline: Timeline, baskets: Ints) -> Flags:
    """Mark the events at which an item first occurs in a basket, which is a session or a visitor."""
    pairs = baskets.astype(np.int64) * (len(timeline.item_keys) + 1) + timeline.items
    first = np.zeros(len(pairs), np.bool_)
    first[np.unique(pairs, return_index=True)[1]] = True
    first[timeline.items == NONE] = False
    return first


def segments_of(timeline: Timeline, events: Ints) -> dict[str, Flags]:
    """Return a mask of the cases for each segment that is reported separately."""
    discovery = first_occurrences(timeline, timeline.visitors)[timeline.following[events]]
    first_sessions = timeline.sessions[timeline.previous == NONE]
    new = np.isin(timeline.sessions[events], first_sessions)
    return {
        "all": np.ones(len(events), np.bool_),
        "repeats": ~discovery,
        "discoveries": discovery,
        "new_visitors": new,
        "returning_visitors": ~new,
    }
