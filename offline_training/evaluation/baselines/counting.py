"""Baselines that need no neighbours: popularity, trending and recently viewed."""

import numpy as np

from offline_training.evaluation.cases import Cases
from offline_training.evaluation.timeline import NONE, Timeline, contains, item_counts, recent_items
from streams.jit.kernels import Doubles, Ints, kernel

HOUR_MS = 3_600_000


def blank_lists(cases: Cases, size: int) -> Ints:
    return np.full((len(cases.events), size), NONE, np.int32)


@kernel
def _merge(own_items: Ints, first: Ints, second: Ints, out: Ints) -> None:
    """Fill each row of `out` from `first`, then `second`, without repeats or the case's own item."""
    for case in range(len(out)):
        size = 0
        for lists in (first, second):
            for item in lists[case]:
                wanted = size < out.shape[1] and item != NONE and item != own_items[case]
                if wanted and not contains(out[case, :size], item):
                    out[case, size] = item
                    size += 1


def finish(timeline: Timeline, cases: Cases, lists: Ints, fallback: Ints) -> Ints:
    """Drop each event's own item, fill up from `fallback`, and return lists that are one item shorter."""
    out = blank_lists(cases, lists.shape[1] - 1)
    _merge(timeline.items[cases.events], lists, fallback, out)
    return out


def popularity(timeline: Timeline, cases: Cases, size: int) -> Ints:
    """List the items with the most events in training."""
    counts, lists = item_counts(timeline, cases.split), blank_lists(cases, size)
    best = np.argsort(-counts, kind="stable")[: min(size, int(np.count_nonzero(counts)))]
    lists[:, : len(best)] = best
    return lists


@kernel
def _trend(
    timeline: Timeline, events: Ints, half_life_ms: float, log_scores: Doubles, top: Ints, out: Ints
) -> None:
    """Write the trending items at each of `events` to `out`.

    log_scores[item] = log2 Σ 2^(time / half-life). It never falls, so only the clicked item moves in `top`.
    """
    done = 0
    for case, last in enumerate(events):
        for event in range(done, last + 1):
            item = timeline.items[event]
            if item == NONE:
                continue
            log_scores[item] = np.logaddexp2(
                log_scores[item], (timeline.times_ms[event] - timeline.times_ms[0]) / half_life_ms
            )
            at = 0
            while at < len(top) - 1 and top[at] != item and top[at] != NONE:
                at += 1
            while at > 0 and log_scores[top[at - 1]] < log_scores[item]:
                top[at] = top[at - 1]
                at -= 1
            top[at] = item
        done = last + 1
        for rank in range(out.shape[1]):
            out[case, rank] = top[rank]


def trending(timeline: Timeline, cases: Cases, size: int, half_life_hours: float) -> Ints:
    """List the items with the most events so far, each event decayed by its age."""
    lists, log_scores = blank_lists(cases, size), np.full(len(timeline.item_keys), -np.inf)
    _trend(
        timeline,
        cases.events,
        float(half_life_hours * HOUR_MS),
        log_scores,
        np.full(size + 1, NONE, np.int32),
        lists,
    )
    return lists


def recently_viewed(timeline: Timeline, cases: Cases, size: int) -> Ints:
    """List the visitor's own items, newest first."""
    lists = blank_lists(cases, size)
    for event, out in zip(cases.events.tolist(), lists, strict=True):
        recent_items(timeline, timeline.visitors, event, out)
    return lists
