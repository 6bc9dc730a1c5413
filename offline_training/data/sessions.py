"""Cutting a whole log into sessions, by the same rule as the stream."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from inference.rank_metrics import is_move
from offline_training.data.compact import numbered
from offline_training.data.groups import group
from streams.jit.kernels import Flags, Ints, Longs
from streams.jit.strings import NO_KEY, keys_of, texts_of
from streams.visitors.session_gap import ends_session


class Sessions(NamedTuple):
    """A log's events, sorted by visitor and then by time."""

    rows: Ints  # (events,): each event's row in the log
    times_ms: Longs  # (events,)
    opens_session: Flags  # (events,): whether the event is the first of its session
    visitor_bounds: Longs  # (visitors + 1,): where each visitor's events start
    visitor_ids: pa.Array  # (visitors,), in order of first appearance


def cut_sessions(log: pa.Table, gap_ms: int) -> Sessions:
    """Group a log by visitor and mark where each session starts. The log must be in time order."""
    visitors, visitor_ids = numbered(log["user_id"])
    rows, bounds = group(visitors, len(visitor_ids))
    times_ms = log["timestamp"].to_numpy()[rows]
    opens_session = np.empty(len(rows), np.bool_)
    opens_session[1:] = ends_session(np.diff(times_ms), gap_ms)
    opens_session[bounds[:-1]] = True
    return Sessions(rows, times_ms, opens_session, bounds, visitor_ids)


def moves_of(sessions: Sessions, items: Ints | Longs, no_item: int) -> Flags:
    """Mark the events that continue a session with another item. `items` is in the order of `sessions`."""
    moves = ~sessions.opens_session
    moves[1:] &= is_move(items[:-1], items[1:], no_item)
    return moves


def next_items(log: pa.Table, gap_ms: int) -> Longs:
    """Return for each row the item key of its session's next event, or NO_KEY if that is not a move."""
    if not len(log):
        return np.empty(0, np.int64)
    sessions, (numbers, item_ids) = cut_sessions(log, gap_ms), numbered(log["item_id"])
    items = keys_of(texts_of(item_ids))[numbers[sessions.rows]]
    moves = moves_of(sessions, items, NO_KEY)[1:]
    targets = np.full(len(log), NO_KEY, np.int64)
    targets[sessions.rows[:-1][moves]] = items[1:][moves]
    return targets
