"""A log as training reads it: items numbered, and events grouped by visitor and cut into sessions."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from inference.model.factors import CONTEXT_EVENTS
from offline_training.data.compact import numbered
from offline_training.data.interest import with_items_of_interest
from offline_training.data.sessions import Sessions, cut_sessions, moves_of
from streams.errors import NextclickError
from streams.jit.kernels import Bytes, Flags, Ints, Longs
from streams.jit.strings import Texts, keys_of, texts_of
from streams.settings import BehaviourSettings, milliseconds


class Dataset(NamedTuple):
    """Events sorted by visitor, then time. Item 0 is the most frequent item."""

    items: Ints  # (events,); -1 if the event has no item, or one outside the vocabulary
    rows: Ints  # (events,): each event's row in the log
    opens_session: Flags  # (events,)
    moves: Flags  # (events,): the event continues a session with another item of the vocabulary
    window_events: Bytes  # (events,): the size of the window that ends here, up to CONTEXT_EVENTS
    visitor_bounds: Longs  # (visitors + 1,)
    visitor_keys: Longs  # (visitors,)
    item_ids: Texts
    item_counts: Longs  # (items,)


def dataset_of(log: pa.Table, max_items: int, behaviour: BehaviourSettings) -> Dataset:
    """Build the dataset of a log that is in time order, keeping the `max_items` most frequent items."""
    items, item_ids, item_counts = _number_items(with_items_of_interest(log, behaviour)["item_id"], max_items)
    if not len(item_counts):
        raise NextclickError(
            "the log shows no interest in an item, so nothing is learnt; train on a longer one"
        )
    sessions = cut_sessions(log, milliseconds(behaviour.session_gap))
    window_events = _window_events(sessions, milliseconds(behaviour.window))
    items = items[sessions.rows]
    return Dataset(
        items,
        sessions.rows,
        sessions.opens_session,
        moves_of(sessions, items, -1),
        window_events,
        sessions.visitor_bounds,
        keys_of(texts_of(sessions.visitor_ids)),
        item_ids,
        item_counts,
    )


def _window_events(sessions: Sessions, window_ms: int) -> Bytes:
    """Count the events in the sliding window that ends at each event, up to CONTEXT_EVENTS."""
    bounds, times_ms = sessions.visitor_bounds, sessions.times_ms
    visitors = np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))
    counts = np.ones(len(visitors), np.uint8)
    for lag in range(1, CONTEXT_EVENTS):
        counts[lag:] += (visitors[lag:] == visitors[:-lag]) & (times_ms[lag:] - times_ms[:-lag] < window_ms)
    return counts


def _number_items(column: pa.ChunkedArray, max_items: int) -> tuple[Ints, Texts, Longs]:
    """Return each row's item number (-1 if it has none), and the numbered items' ids and counts."""
    codes, ids = numbered(column)
    counts = np.bincount(codes, minlength=len(ids))
    counts[pc.equal(ids, "").to_numpy(zero_copy_only=False)] = 0
    kept = np.argsort(-counts, kind="stable")[: min(max_items, int(np.count_nonzero(counts)))]
    numbers = np.full(len(ids), -1, np.int32)
    numbers[kept] = np.arange(len(kept))
    return numbers[codes], texts_of(ids.take(kept)), counts[kept]
