"""Accuracy metrics and their confidence intervals. A list is a row of item numbers, padded with NONE."""

import numpy as np

from inference.rank_metrics import reciprocal_ranks
from offline_training.evaluation.cases import targets_of
from offline_training.evaluation.timeline import NONE, Timeline, contains, item_counts
from streams.jit.kernels import Doubles, Ints, Longs, kernel

RESAMPLES = 1000
CONFIDENCE = 0.95


@kernel
def _match_rest(timeline: Timeline, events: Ints, lists: Ints, seen_by: Longs, out: Doubles) -> None:
    """Count the distinct other items in the rest of each session: `out[case]` = (listed, all)."""
    for case, event in enumerate(events):
        later = timeline.following[event]
        while later != NONE:
            item = timeline.items[later]
            if item != NONE and item != timeline.items[event] and seen_by[item] != case:
                seen_by[item] = case
                out[case, 0] += contains(lists[case], item)
                out[case, 1] += 1
            later = timeline.following[later]


def measure(timeline: Timeline, events: Ints, split: int, lists: Ints) -> Doubles:
    """Return (cases, metrics): each list's HR, MRR, NDCG, precision, recall and popularity."""
    reciprocal = reciprocal_ranks(lists, targets_of(timeline, events))
    hit = reciprocal > 0
    ndcg = hit / np.log2(1 + 1 / np.where(hit, reciprocal, 1))
    rest = np.zeros((len(events), 2))
    _match_rest(timeline, events, lists, np.full(len(timeline.item_keys), NONE), rest)
    listed = lists != NONE
    log_counts = np.log1p(item_counts(timeline, split))[lists] * listed
    popularity = log_counts.sum(axis=1) / np.maximum(listed.sum(axis=1), 1)
    precision, recall = rest[:, 0] / lists.shape[1], rest[:, 0] / rest[:, 1]
    return np.column_stack([hit, reciprocal, ndcg, precision, recall, popularity])


def coverage(timeline: Timeline, lists: Ints) -> float:
    """Return the share of the log's items that are in some list."""
    return len(np.unique(lists[lists != NONE])) / len(timeline.item_keys)


def bootstrap(values: Doubles, visitors: Ints, seed: int) -> Doubles:
    """Return the means of `values` (cases, ...) with confidence intervals, as (..., 3): mean, low, high.

    Whole visitors are resampled, because one visitor's lists are correlated.
    """
    _, visitor_numbers, sizes = np.unique(visitors, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), values[0].size))
    np.add.at(sums, visitor_numbers, values.reshape(len(values), -1))
    rng = np.random.default_rng(seed)
    draws = (np.bincount(rng.choice(len(sizes), len(sizes)), minlength=len(sizes)) for _ in range(RESAMPLES))
    means = np.array([times @ sums / (times @ sizes) for times in draws])
    ends = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    return np.stack([values.mean(axis=0), *ends.reshape(2, *values.shape[1:])], axis=-1)
