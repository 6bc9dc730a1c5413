"""Baselines that look up other sessions or visitors: sequential rules, item-kNN, user-kNN and STAN.

Their indexes cover the whole log, but are read only up to a `horizon`: the first event that a list may not
use.
"""

from typing import NamedTuple

import numpy as np

from offline_training.data.groups import Groups, group
from offline_training.evaluation.baselines.counting import HOUR_MS, blank_lists
from offline_training.evaluation.cases import Cases, first_occurrences
from offline_training.evaluation.timeline import NONE, Timeline, recent_items
from streams.jit.kernels import Doubles, Ints, compiled, kernel
from streams.jit.vectors import select_best

MAX_OCCURRENCES = 1000  # only this many of an item's latest occurrences are used
RULE_STEPS = 8
QUERY_ITEMS = 20
SHRINKAGE = 20  # added to an item's sessions, or a single shared session would make rare items neighbours


class Baskets(NamedTuple):
    """An index of baskets (sessions or visitors), by the events at which each item first occurs in one."""

    of: Ints  # (events,): each event's basket
    by_basket: Groups
    by_item: Groups


class Accumulator(NamedTuple):
    """A sparse vector of sums. Clearing it takes time linear in its non-zero entries."""

    sums: Doubles
    nonzero: Ints
    size: Ints  # (1,)


class Decays(NamedTuple):
    """STAN's decays. Each is the distance over which a weight falls by a factor of e."""

    query: float  # in items, back from the visitor's newest
    age_ms: float  # since a neighbour's last new item
    position: float  # in items, within a neighbour, from the newest item that it shares with the query


def baskets_of(timeline: Timeline, of: Ints) -> Baskets:
    first = first_occurrences(timeline, of)
    by_item = group(np.where(first, timeline.items, NONE), len(timeline.item_keys))
    return Baskets(of, group(np.where(first, of, NONE), of.max() + 1), by_item)


def _new_accumulator(count: int) -> Accumulator:
    return Accumulator(np.zeros(count), np.empty(count, np.int32), np.zeros(1, np.int32))


@kernel
def _add(accumulator: Accumulator, number: int, weight: float) -> None:
    if weight > 0 and accumulator.sums[number] == 0:
        accumulator.nonzero[accumulator.size[0]] = number
        accumulator.size[0] += 1
    accumulator.sums[number] += weight


@compiled()
def _drain(accumulator: Accumulator) -> tuple[Ints, Doubles]:
    """Return the indices and values of the non-zero sums, and clear them."""
    numbers = accumulator.nonzero[: accumulator.size[0]].copy()
    sums = np.empty(len(numbers))
    for at, number in enumerate(numbers):
        sums[at], accumulator.sums[number] = accumulator.sums[number], 0
    accumulator.size[0] = 0
    return numbers, sums


def _list_best(accumulator: Accumulator, out: Ints) -> None:
    """Write the items with the highest sums to `out`, and clear the sums."""
    items, scores = _drain(accumulator)
    size = select_best(scores, out)  # type: ignore[arg-type]
    out[:size] = items[out[:size]]


@compiled(inline="always")  # inlined, because a function that a kernel calls cannot return an array
def _visible(groups: Groups, number: int, horizon: int) -> Ints:
    """Return a group's events before `horizon`."""
    events = groups.members[groups.bounds[number] : groups.bounds[number + 1]]
    return events[: np.searchsorted(events, horizon)]


def _query(timeline: Timeline, baskets: Ints, event: int, limit: int) -> Ints:
    """Return the newest distinct items of `event`'s basket, newest first."""
    items = np.empty(limit, np.int32)
    return items[: recent_items(timeline, baskets, event, items)]


@kernel
def _follow(
    timeline: Timeline, by_item: Groups, item: int, now: int, half_life_ms: float, out: Accumulator
) -> None:
    for event in _visible(by_item, item, now + 1)[-MAX_OCCURRENCES:]:
        weight = 0.5 ** ((timeline.times_ms[now] - timeline.times_ms[event]) / half_life_ms)
        later = event
        for step in range(1, RULE_STEPS + 1):
            later = timeline.following[later]
            if later == NONE or later > now:
                break
            if timeline.items[later] != NONE:
                _add(out, timeline.items[later], weight / step)


def sequential_rules(timeline: Timeline, cases: Cases, size: int, half_life_hours: float) -> Ints:
    """score(j) = Σ 2^(−age / half-life) / steps, over each time that j followed the session's last item."""
    lists, scores = blank_lists(cases, size), _new_accumulator(len(timeline.item_keys))
    by_item = group(timeline.items, len(timeline.item_keys))
    for event, out in zip(cases.events.tolist(), lists, strict=True):
        for item in _query(timeline, timeline.sessions, event, 1):
            _follow(timeline, by_item, item, event, float(half_life_hours * HOUR_MS), scores)
        _list_best(scores, out)
    return lists


@kernel
def _co_occur(
    timeline: Timeline, baskets: Baskets, item: int, horizon: int, damping: float, out: Accumulator
) -> None:
    for event in _visible(baskets.by_item, item, horizon)[-MAX_OCCURRENCES:]:
        for other in _visible(baskets.by_basket, baskets.of[event], horizon):
            _add(out, timeline.items[other], 1.0)
    for other in out.nonzero[: out.size[0]]:
        out.sums[other] /= (len(_visible(baskets.by_item, other, horizon)) + SHRINKAGE) ** damping


def item_knn(timeline: Timeline, sessions: Baskets, cases: Cases, size: int, damping: float) -> Ints:
    """score(j) = sessions with both j and the last item / (sessions with j + SHRINKAGE)^damping."""
    lists, scores = blank_lists(cases, size), _new_accumulator(len(timeline.item_keys))
    for event, out in zip(cases.events.tolist(), lists, strict=True):
        for item in _query(timeline, sessions.of, event, 1):
            _co_occur(timeline, sessions, item, event + 1, float(damping), scores)
        _list_best(scores, out)
    return lists


@compiled()
def _similarities(
    timeline: Timeline,
    baskets: Baskets,
    decays: Decays,
    query: Ints,
    horizon: int,
    overlaps: Accumulator,
    anchors: Ints,
) -> tuple[Ints, Doubles]:
    """sim(n) = Σ exp(−back / query decay) over shared items · exp(−age / age decay) / √|n|.

    Returns the baskets that share an item, and their sim. `anchors[n]` is n's event on the newest such item.
    """
    for back in range(len(query) - 1, -1, -1):
        weight = np.exp(-back / decays.query)
        for event in _visible(baskets.by_item, query[back], horizon)[-MAX_OCCURRENCES:]:
            _add(overlaps, baskets.of[event], weight)
            anchors[baskets.of[event]] = event
    found, similarities = _drain(overlaps)
    for at, basket in enumerate(found):
        events = _visible(baskets.by_basket, basket, horizon)
        age_ms = timeline.times_ms[horizon - 1] - timeline.times_ms[events[-1]]
        similarities[at] *= np.exp(-age_ms / decays.age_ms) / np.sqrt(len(events))
    return found, similarities


@kernel
def _vote(
    timeline: Timeline,
    baskets: Baskets,
    decays: Decays,
    anchors: Ints,
    weights: Doubles,
    horizon: int,
    out: Accumulator,
) -> None:
    """score(j) = Σ sim(n) · exp(−|j's place in n − the anchor's| / position decay), over neighbours n."""
    for neighbour, anchor in enumerate(anchors):
        anchor_at = len(_visible(baskets.by_basket, baskets.of[anchor], anchor))
        for at, event in enumerate(_visible(baskets.by_basket, baskets.of[anchor], horizon)):
            nearness = np.exp(-abs(at - anchor_at) / decays.position)
            _add(out, timeline.items[event], weights[neighbour] * nearness)


def basket_knn(
    timeline: Timeline,
    baskets: Baskets,
    live: bool,
    cases: Cases,
    size: int,
    neighbours: int,
    query_decay: float = np.inf,
    age_decay_hours: float = np.inf,
    position_decay: float = np.inf,
    repeat_weight: float = 1,
) -> Ints:
    """Score items by similar baskets: STAN over sessions, or user-kNN over visitors with no decay."""
    decays = Decays(float(query_decay), float(age_decay_hours * HOUR_MS), float(position_decay))
    lists, scores = blank_lists(cases, size), _new_accumulator(len(timeline.item_keys))
    count = len(baskets.by_basket.bounds) - 1
    overlaps, anchors = _new_accumulator(count), np.empty(count, np.int32)
    for event, out in zip(cases.events.tolist(), lists, strict=True):
        horizon, query = event + 1 if live else cases.split, _query(timeline, baskets.of, event, QUERY_ITEMS)
        found, similarities = _similarities(timeline, baskets, decays, query, horizon, overlaps, anchors)
        nearest = np.argpartition(-similarities, min(neighbours, len(found)) - 1)[:neighbours]
        _vote(timeline, baskets, decays, anchors[found[nearest]], similarities[nearest], horizon, scores)
        scores.sums[query] *= repeat_weight
        _list_best(scores, out)
    return lists
