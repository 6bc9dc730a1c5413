"""Builds the model's candidate tables: each item's neighbours, each interest's items, and popularity.

The time taken is linear in the number of events and items.
"""

from typing import NamedTuple

import numpy as np

from inference.candidates.often_next import NEIGHBOURS
from inference.model.factors import Intent, intent_logit
from inference.model.hmm import Hmm
from inference.model.parameters import Candidates
from inference.settings import MAX_TOP_K
from offline_training.data.dataset import Dataset
from offline_training.data.groups import Groups, group
from offline_training.pool import Share, TrainingPool, owns
from streams.jit.kernels import Flags, Floats, Ints, kernel
from streams.jit.vectors import select_best

REACH = 5  # items at most this many events apart in a session may become neighbours
HALF_LIFE = 0.05  # of popularity, as a share of the log's events


class _Nominators(NamedTuple):
    """Where to look for an item's neighbours: near its events, and in its most likely HMM state."""

    items: Ints  # (events,)
    opens_session: Flags  # (events,)
    events: Groups  # by item
    best_states: Ints  # (items,): the state most likely to emit the item
    state_items: Ints  # (states, n): each state's most likely items


class _Nominees(NamedTuple):
    """One thread's possible neighbours of the current item. Each array is (items,)."""

    nominated_by: Ints  # by item: the last item that nominated it
    items: Ints
    scores: Floats


def candidates_of(dataset: Dataset, hmm: Hmm, intent: Intent, pool: TrainingPool) -> Candidates:
    count = len(dataset.item_counts)
    state_items = np.empty((len(hmm.initial), min(MAX_TOP_K, count)), np.int32)
    for state, best in enumerate(state_items):
        select_best(hmm.emissions[:, state].copy(), best)
    best_states = hmm.emissions.argmax(axis=1).astype(np.int32)
    events = group(dataset.items, count)
    nominators = _Nominators(dataset.items, dataset.opens_session, events, best_states, state_items)
    neighbours = np.full((count, max(NEIGHBOURS)), -1, np.int32)

    def fill(share: Share) -> None:
        nominees = _Nominees(
            np.full(count, -1, np.int32), np.empty(count, np.int32), np.empty(count, np.float32)
        )
        _find_neighbours(intent, nominators, nominees, neighbours, share)

    for _ in pool.rounds("Item neighbours", 1):
        pool.run(fill)
    popularity = _popularity(dataset)
    return Candidates(
        neighbours, state_items, np.argsort(-popularity, kind="stable").astype(np.int32), popularity
    )


def _popularity(dataset: Dataset) -> Floats:
    """Return each item's share of the events, with older events decayed by HALF_LIFE."""
    known = dataset.items >= 0
    rows = dataset.rows[known]
    counts = np.bincount(dataset.items[known], np.exp2((rows - rows.max()) / (HALF_LIFE * len(known))))
    popularity: Floats = (counts / counts.sum()).astype(np.float32)
    return popularity


@kernel
def _nominate(nominees: _Nominees, size: int, item: int, others: Ints) -> int:
    """Append the items of `others` that are not yet among `item`'s nominees, and return the new size."""
    for other in others:
        if other >= 0 and other != item and nominees.nominated_by[other] != item:
            nominees.nominated_by[other] = item
            nominees.items[size] = other
            size += 1
    return size


@kernel
def _around(nominators: _Nominators, event: int) -> slice:
    """Return the events of the same session that are at most REACH away from `event`."""
    first, end = event, event + 1
    while event - first < REACH and not nominators.opens_session[first]:
        first -= 1
    while end - event <= REACH and end < len(nominators.items) and not nominators.opens_session[end]:
        end += 1
    return slice(first, end)


@kernel
def _find_neighbours(
    intent: Intent, nominators: _Nominators, nominees: _Nominees, out: Ints, share: Share
) -> None:
    """Fill `out[item]` with the nominees that the intent model rates highest after that item alone."""
    events, bounds = nominators.events
    for item in range(len(out)):
        if not owns(share, item):
            continue
        size = _nominate(nominees, 0, item, nominators.state_items[nominators.best_states[item]])
        for event in events[bounds[item] : bounds[item + 1]]:
            size = _nominate(nominees, size, item, nominators.items[_around(nominators, event)])
        for place in range(size):
            nominees.scores[place] = intent_logit(intent, intent.contexts[item], nominees.items[place])
        for rank in range(select_best(nominees.scores[:size], out[item])):
            out[item, rank] = nominees.items[out[item, rank]]
