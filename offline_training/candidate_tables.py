"""The tables that shortlists are drawn from, in time linear in the events and the items."""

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

REACH = 5  # events this near each other in a session nominate each other's items
HALF_LIFE = 0.05  # of popularity, as a share of the log's events


class _Nominators(NamedTuple):
    """Where an item's neighbours are looked for: around its events, and in its likeliest interest."""

    items: Ints  # (events,)
    opens_session: Flags  # (events,)
    events: Groups  # by item
    homes: Ints  # (items,): a state
    state_items: Ints  # (states, n)


class _Nominees(NamedTuple):
    """One thread's working arrays, each (items,)."""

    named_by: Ints  # by item: the last item that nominated it
    items: Ints
    scores: Floats


def candidates_of(dataset: Dataset, hmm: Hmm, intent: Intent, pool: TrainingPool) -> Candidates:
    count = len(dataset.item_counts)
    state_items = np.empty((len(hmm.initial), min(MAX_TOP_K, count)), np.int32)
    for state, best in enumerate(state_items):
        select_best(hmm.emissions[:, state].copy(), best)
    homes = hmm.emissions.argmax(axis=1).astype(np.int32)
    events = group(dataset.items, count)
    nominators = _Nominators(dataset.items, dataset.opens_session, events, homes, state_items)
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
    known = dataset.items >= 0
    rows = dataset.rows[known]
    counts = np.bincount(dataset.items[known], np.exp2((rows - rows.max()) / (HALF_LIFE * len(known))))
    popularity: Floats = (counts / counts.sum()).astype(np.float32)
    return popularity


@kernel
def _nominate(nominees: _Nominees, size: int, item: int, others: Ints) -> int:
    for other in others:
        if other >= 0 and other != item and nominees.named_by[other] != item:
            nominees.named_by[other] = item
            nominees.items[size] = other
            size += 1
    return size


@kernel
def _around(nominators: _Nominators, event: int) -> slice:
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
    """out[item] = the nominees that `intent` finds likeliest after that item alone."""
    events, bounds = nominators.events
    for item in range(len(out)):
        if not owns(share, item):
            continue
        size = _nominate(nominees, 0, item, nominators.state_items[nominators.homes[item]])
        for event in events[bounds[item] : bounds[item + 1]]:
            size = _nominate(nominees, size, item, nominators.items[_around(nominators, event)])
        for place in range(size):
            nominees.scores[place] = intent_logit(intent, intent.contexts[item], nominees.items[place])
        for rank in range(select_best(nominees.scores[:size], out[item])):
            out[item, rank] = nominees.items[out[item, rank]]
