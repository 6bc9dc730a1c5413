"""Compares each baseline with a naive version, which sees no event later than the list's own."""

from collections import Counter, defaultdict
from math import exp, inf, sqrt

import numpy as np
import pytest

from offline_training.evaluation.baselines import neighbours
from offline_training.evaluation.baselines.counting import (
    HOUR_MS,
    finish,
    popularity,
    recently_viewed,
    trending,
)
from offline_training.evaluation.baselines.neighbours import (
    basket_knn,
    baskets_of,
    item_knn,
    sequential_rules,
)
from offline_training.evaluation.baselines.tuning import baseline_entries, search
from offline_training.evaluation.cases import Cases, cases_of
from offline_training.evaluation.timeline import NONE
from tests.offline_training.evaluation.visits import random_clicks, timeline_for

SPLIT, SIZE = 450, 6
TIMELINE = timeline_for(*random_clicks())
CASES = cases_of(TIMELINE, SPLIT, 600, 600, 0)


def clicks(end):
    return [(event, item) for event, item in enumerate(TIMELINE.items[:end]) if item != NONE]


def hours(earlier, later):
    return (TIMELINE.times_ms[later] - TIMELINE.times_ms[earlier]) / HOUR_MS


def newest_first(of, now):
    return list(dict.fromkeys(item for event, item in clicks(now + 1)[::-1] if of[event] == of[now]))


def contents(of, end):
    """Each basket's items in order, with the event at which each entered."""
    baskets = defaultdict(dict)
    for event, item in clicks(end):
        baskets[of[event]].setdefault(item, event)
    return list(baskets.values())


def assert_ranked_by(lists, twin):
    """Items with equal scores may come in any order."""
    assert len(lists) > 50
    for now, row in zip(CASES.events, lists, strict=True):
        scores = twin(now)
        listed = [scores[item] for item in dict.fromkeys(row) if item != NONE]
        assert listed == pytest.approx(sorted(scores.values(), reverse=True)[:SIZE])


def test_popularity():
    assert_ranked_by(popularity(TIMELINE, CASES, SIZE), lambda _: Counter(item for _, item in clicks(SPLIT)))


def test_trending():
    def twin(now):
        scores = Counter()
        for event, item in clicks(now + 1):
            scores[item] += 0.5 ** (hours(event, now) / 0.5)
        return scores

    assert_ranked_by(trending(TIMELINE, CASES, SIZE, 0.5), twin)


def test_recently_viewed():
    expected = [newest_first(TIMELINE.visitors, now)[:SIZE] for now in CASES.events]
    assert recently_viewed(TIMELINE, CASES, SIZE).tolist() == expected


def test_sequential_rules():
    def twin(now):
        scores, last = Counter(), newest_first(TIMELINE.sessions, now)[:1]
        for event in (event for event, item in clicks(now + 1) if item in last):
            rest = [e for e in range(event + 1, now + 1) if TIMELINE.sessions[e] == TIMELINE.sessions[event]]
            for steps, item in enumerate(TIMELINE.items[rest[: neighbours.RULE_STEPS]], 1):
                scores[item] += 0.5 ** (hours(event, now) / 2) / steps
        del scores[NONE]
        return scores

    assert_ranked_by(sequential_rules(TIMELINE, CASES, SIZE, 2), twin)


def test_item_knn():
    def twin(now):
        sessions, last = contents(TIMELINE.sessions, now + 1), newest_first(TIMELINE.sessions, now)[:1]
        alone = Counter(item for session in sessions for item in session)
        both = Counter(item for session in sessions if session.keys() & last for item in session)
        return {item: both[item] / sqrt(alone[item] + neighbours.SHRINKAGE) for item in both}

    assert_ranked_by(item_knn(TIMELINE, baskets_of(TIMELINE, TIMELINE.sessions), CASES, SIZE, 0.5), twin)


@pytest.mark.parametrize(
    ("of", "live", "count", "weights"),
    [
        pytest.param(TIMELINE.visitors, True, 100, (inf, inf, inf, 1), id="user-kNN"),
        pytest.param(TIMELINE.sessions, False, 5, (1.5, 8, 3, 4), id="STAN frozen"),
        pytest.param(TIMELINE.sessions, True, 5, (1.5, 8, 3, 0.01), id="STAN live"),
    ],
)
def test_basket_knn(of, live, count, weights):
    query_decay, age_decay, position_decay, repeat_weight = weights

    def twin(now):
        query, end = newest_first(of, now)[: neighbours.QUERY_ITEMS], now + 1 if live else SPLIT
        similar, scores = [], Counter()
        for basket in contents(of, end):
            if shared := [item for item in query if item in basket]:
                overlap = sum(exp(-query.index(item) / query_decay) for item in shared)
                freshness = exp(-hours(max(basket.values()), end - 1) / age_decay)
                similar.append((overlap * freshness / sqrt(len(basket)), list(basket), shared[0]))
        for similarity, items, anchor in sorted(similar, reverse=True)[:count]:
            for place, item in enumerate(items):
                scores[item] += similarity * exp(-abs(place - items.index(anchor)) / position_decay)
        return {item: score * (repeat_weight if item in query else 1) for item, score in scores.items()}

    assert_ranked_by(basket_knn(TIMELINE, baskets_of(TIMELINE, of), live, CASES, SIZE, count, *weights), twin)


def test_a_finished_list_lacks_its_own_item_and_is_filled_up_without_repeats():
    timeline, cases = timeline_for("xxxx", "abcd"), Cases(np.array([0, 1], np.int32), 0, 2)
    lists = np.array([[0, 2, NONE, NONE], [0, 3, 1, 2]], np.int32)
    fallback = np.array([[2, 0, 3, NONE]] * 2, np.int32)
    assert finish(timeline, cases, lists, fallback).tolist() == [[2, 3, NONE], [0, 3, 2]]


def test_search_finds_each_settings_best_value():
    best = search(lambda x, y: -abs(x - 2) - abs(y - 30), {"x": (1, 2, 3), "y": (10, 20, 30)})
    assert best == {"x": 2, "y": 30}


@pytest.mark.parametrize("end", [480, 540])
def test_later_events_change_no_list_and_no_setting(end):
    cases = cases_of(TIMELINE, SPLIT, end, 600, 0)
    known = cases.events[-1] + 1
    shortened = timeline_for(*(column[:known] for column in random_clicks()))
    whole, short = (
        [
            (entry.name, entry.settings, entry.lists.tolist())
            for entry in baseline_entries(timeline, cases, 5, 0)
        ]
        for timeline in (TIMELINE, shortened)
    )
    assert len(whole) == 8
    assert whole == short
