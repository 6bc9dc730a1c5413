"""The lists to score, and what each should have held."""

from typing import NamedTuple

import numpy as np

from inference.rank_metrics import is_move
from offline_training.evaluation.timeline import NONE, Timeline
from streams.jit.kernels import Flags, Ints


class Cases(NamedTuple):
    """Events whose session goes on to a different item, in time order."""

    events: Ints  # (cases,)
    split: int  # the events before this one are for training
    population: int  # the cases that these were sampled from


def cases_of(timeline: Timeline, split: int, end: int, most: int, seed: int) -> Cases:
    """Find the cases that lie wholly in events `split` to `end`, and sample them if there are over `most`."""
    events = np.arange(split, end, dtype=np.int32)
    events = events[(timeline.following[events] != NONE) & (timeline.following[events] < end)]
    events = events[is_move(timeline.items[events], targets_of(timeline, events), NONE)]
    sample = np.random.default_rng(seed).choice(events, min(most, len(events)), replace=False)
    return Cases(np.sort(sample), split, len(events))


def targets_of(timeline: Timeline, events: Ints) -> Ints:
    return timeline.items[timeline.following[events]]


def first_touches(timeline: Timeline, baskets: Ints) -> Flags:
    """Mark the events at which an item first enters a basket: a session or a visitor."""
    pairs = baskets.astype(np.int64) * (len(timeline.item_keys) + 1) + timeline.items
    first = np.zeros(len(pairs), np.bool_)
    first[np.unique(pairs, return_index=True)[1]] = True
    first[timeline.items == NONE] = False
    return first


def segments_of(timeline: Timeline, events: Ints) -> dict[str, Flags]:
    """Mark the cases in each group that is reported apart."""
    discovery = first_touches(timeline, timeline.visitors)[timeline.following[events]]
    first_sessions = timeline.sessions[timeline.previous == NONE]
    new = np.isin(timeline.sessions[events], first_sessions)
    return {
        "all": np.ones(len(events), np.bool_),
        "repeats": ~discovery,
        "discoveries": discovery,
        "new_visitors": new,
        "returning_visitors": ~new,
    }
