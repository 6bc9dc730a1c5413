"""A log as training reads it: numbered items, visitor by visitor, cut into sessions."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from inference.model.factors import CONTEXT_EVENTS
from offline_training.data.compact import numbered
from streams.errors import NextclickError
from streams.jit.kernels import Bytes, Flags, Ints, Longs
from streams.jit.strings import Texts, keys_of, texts_of
from streams.settings import BehaviourSettings, milliseconds


class Groups(NamedTuple):
    """Group g holds `members[bounds[g]:bounds[g + 1]]`, in rising order."""

    members: Ints
    bounds: Longs


class Dataset(NamedTuple):
    """Events in order of visitor, then time. Items are numbered from the most frequent."""

    items: Ints  # (events,); -1 for none, or for one beyond the vocabulary
    rows: Ints  # (events,): in the log
    opens_session: Flags  # (events,)
    moves: Flags  # (events,): goes on within a session to another item, a known one
    window_events: Bytes  # (events,): in the window that ends here, up to CONTEXT_EVENTS
    visitor_bounds: Longs  # (visitors + 1,)
    visitor_keys: Longs  # (visitors,)
    item_ids: Texts
    item_counts: Longs  # (items,)


def group(labels: Ints, count: int) -> Groups:
    """Group the places of `labels` by their value, in linear time. Negative labels are left out."""
    places = np.flatnonzero(labels >= 0).astype(np.int32)
    table = csr_array((np.ones(len(places), np.bool_), (labels[places], places)), (count, len(labels)))
    return Groups(table.indices.astype(np.int32, copy=False), table.indptr.astype(np.int64))


def dataset_of(log: pa.Table, max_items: int, behaviour: BehaviourSettings) -> Dataset:
    """Arrange a log that is in time order."""
    items, item_ids, item_counts = _number_items(log["item_id"], max_items)
    if not len(item_counts):
        raise NextclickError("the log has no event with an item, so nothing to learn; train on a longer one")
    visitors, visitor_ids = numbered(log["user_id"])
    rows, bounds = group(visitors, len(visitor_ids))
    visitors, times = visitors[rows], log["timestamp"].to_numpy()[rows]

    def within(lag: int, span_ms: int) -> Flags:
        """Whether the event `lag` places earlier is the same visitor's, and at most `span_ms` older."""
        near = np.zeros(len(rows), np.bool_)
        near[lag:] = (visitors[lag:] == visitors[:-lag]) & (times[lag:] - times[:-lag] <= span_ms)
        return near

    window_events = np.ones(len(rows), np.uint8)
    for lag in range(1, CONTEXT_EVENTS):
        window_events += within(lag, milliseconds(behaviour.window) - 1)
    opens_session = ~within(1, milliseconds(behaviour.session_gap))
    items = items[rows]
    moves = ~opens_session & (items >= 0) & (items != np.roll(items, 1))
    keys = keys_of(texts_of(visitor_ids))
    return Dataset(items, rows, opens_session, moves, window_events, bounds, keys, item_ids, item_counts)


def _number_items(column: pa.ChunkedArray, max_items: int) -> tuple[Ints, Texts, Longs]:
    codes, ids = numbered(column)
    counts = np.bincount(codes, minlength=len(ids))
    counts[pc.equal(ids, "").to_numpy(zero_copy_only=False)] = 0
    kept = np.argsort(-counts, kind="stable")[: min(max_items, int(np.count_nonzero(counts)))]
    numbers = np.full(len(ids), -1, np.int32)
    numbers[kept] = np.arange(len(kept))
    return numbers[codes], texts_of(ids.take(kept)), counts[kept]
