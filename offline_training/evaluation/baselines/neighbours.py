"""Baselines that look up other visits: sequential rules, item-kNN, user-kNN and STAN.

Their indexes cover the whole log, and are read only up to a `horizon`: the first event a list may not see.
"""

from typing import NamedTuple

import numpy as np

from offline_training.data.groups import Groups, group
from offline_training.evaluation.baselines.counting import HOUR_MS, blank_lists
from offline_training.evaluation.cases import Cases, first_touches
from offline_training.evaluation.timeline import NONE, Timeline, recent_items
from streams.jit.kernels import Doubles, Ints, compiled, kernel
from streams.jit.vectors import select_best

NEWEST = 1000  # of an item's occurrences, the most that are looked at
RULE_STEPS = 8
QUERY_ITEMS = 20
SHRINKAGE = 20  # added to an item's sessions, or a single shared session would make rare items neighbours


class Baskets(NamedTuple):
    """Sessions or visitors, each as the events at which an item first entered it."""

    of: Ints  # (events,)
    by_basket: Groups
    by_item: Groups


class Accumulator(NamedTuple):
    """Sums by number, which are cleared in time linear in those that were touched."""

    sums: Doubles
    touched: Ints
    size: Ints  # (1,)


class Decays(NamedTuple):
    """Each is the distance over which a weight falls by e."""

    query: float  # items back from the newest of the visitor's
    age_ms: float  # since a neighbour's last new item
    position: float  # items away, in a neighbour, from the newest one that it shares


def baskets_of(timeline: Timeline, of: Ints) -> Baskets:
    first = first_touches(timeline, of)
    by_item = group(np.where(first, timeline.items, NONE), len(timeline.item_keys))
    return Baskets(of, group(np.where(first, of, NONE), of.max() + 1), by_item)


def _new_tally(count: int) -> Accumulator:
    return Accumulator(np.zeros(count), np.empty(count, np.int32), np.zeros(1, np.int32))


@kernel
def _add(tally: Accumulator, number: int, weight: float) -> None:
    if weight > 0 and tally.sums[number] == 0:
        tally.touched[tally.size[0]] = number
        tally.size[0] += 1
    tally.sums[number] += weight


@compiled()
def _drain(tally: Accumulator) -> tuple[Ints, Doubles]:
    """Return the numbers touched and their sums, and clear the tally."""
    numbers = tally.touched[: tally.size[0]].copy()
    sums = np.empty(len(numbers))
    for at, number in enumerate(numbers):
        sums[at], tally.sums[number] = tally.sums[number], 0
    tally.size[0] = 0
    return numbers, sums


def _list_best(tally: Accumulator, out: Ints) -> None:
    items, scores = _drain(tally)
    size = select_best(scores, out)  # type: ignore[arg-type]
    out[:size] = items[out[:size]]


@compiled(inline="always")  # a kernel may slice an array, but not be handed one back by a call
def _visible(groups: Groups, number: int, horizon: int) -> Ints:
    """Return a group's events before `horizon`."""
    events = groups.members[groups.bounds[number] : groups.bounds[number + 1]]
    return events[: np.searchsorted(events, horizon)]


def _query(timeline: Timeline, baskets: Ints, event: int, most: int) -> Ints:
    items = np.empty(most, np.int32)
    return items[: recent_items(timeline, baskets, event, items)]


@kernel
def _follow(
    timeline: Timeline, by_item: Groups, item: int, now: int, half_life_ms: float, out: Accumulator
) -> None:
    for event in _visible(by_item, item, now + 1)[-NEWEST:]:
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
    lists, scores = blank_lists(cases, size), _new_tally(len(timeline.item_keys))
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
    for event in _visible(baskets.by_item, item, horizon)[-NEWEST:]:
        for other in _visible(baskets.by_basket, baskets.of[event], horizon):
            _add(out, timeline.items[other], 1.0)
    for other in out.touched[: out.size[0]]:
        out.sums[other] /= (len(_visible(baskets.by_item, other, horizon)) + SHRINKAGE) ** damping


def item_knn(timeline: Timeline, sessions: Baskets, cases: Cases, size: int, damping: float) -> Ints:
    """score(j) = sessions with both j and the last item / (sessions with j + SHRINKAGE)^damping."""
    lists, scores = blank_lists(cases, size), _new_tally(len(timeline.item_keys))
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
        for event in _visible(baskets.by_item, query[back], horizon)[-NEWEST:]:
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
    """Let the most similar baskets vote. STAN over sessions, and user-kNN over visitors with no decay."""
    decays = Decays(float(query_decay), float(age_decay_hours * HOUR_MS), float(position_decay))
    lists, scores = blank_lists(cases, size), _new_tally(len(timeline.item_keys))
    count = len(baskets.by_basket.bounds) - 1
    overlaps, anchors = _new_tally(count), np.empty(count, np.int32)
    for event, out in zip(cases.events.tolist(), lists, strict=True):
        horizon, query = event + 1 if live else cases.split, _query(timeline, baskets.of, event, QUERY_ITEMS)
        found, similarities = _similarities(timeline, baskets, decays, query, horizon, overlaps, anchors)
        nearest = np.argpartition(-similarities, min(neighbours, len(found)) - 1)[:neighbours]
        _vote(timeline, baskets, decays, anchors[found[nearest]], similarities[nearest], horizon, scores)
        scores.sums[query] *= repeat_weight
        _list_best(scores, out)
    return lists
