from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.candidates.long_term_taste import TASTE_SHARPNESS
from inference.candidates.recently_seen import RECENCY_DECAY
from inference.model import hmm_filter as interests
from inference.model.factors import CONTEXT_DECAY
from inference.model.parameters import USUAL_RETURN_SHARE
from inference.ranking.modes import HMM_MF_WEIGHTS
from inference.ranking.ranker import Ranker
from inference.settings import RankingSettings
from streams.jit.vectors import select_best
from tests.support.generated import item_names, log_of, read, shop_log, trained, views_of

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def shop():
    return trained(shop_log(), hmm_states=36)


def last_list(model, items, user="newcomer", minutes=None, **settings):
    (views,) = views_of(log_of([user] * len(items), items, minutes))
    return read(Ranker(model, RankingSettings(ranking="hmm_mf", **settings)), views)[-1]


def shown(*arguments, **settings):
    return [item for item, _, _ in last_list(*arguments, **settings)]


def aisles(items):
    return {item.partition("-")[0] for item in items}


def test_a_new_visitor_is_shown_the_aisle_they_are_in(shop):
    items = shown(shop, ["toys-1"])
    assert (len(items), aisles(items)) == (10, {"toys"})


def test_the_list_follows_a_shift_of_interest(shop):
    items = shown(shop, ["toys-1", "toys-2", "books-1", "books-2", "books-3", "books-4"], exclude_seen=True)
    assert aisles(items) == {"books"}


@pytest.mark.parametrize("item", ["never-seen", ""], ids=["unknown item", "search"])
def test_an_event_that_says_nothing_still_gets_a_full_list(shop, item):
    entries = last_list(shop, [item])
    assert len(entries) == 10
    assert {reason for _, _, reason in entries} == {"popular"}
    assert aisles(shown(shop, ["garden-1", item])) == {"garden"}


def test_trained_taste_tilts_a_returning_visitors_list(shop):
    def books_score(user):
        return sum(score for item, score, _ in last_list(shop, [""], user, top_k=60) if "books" in item)

    assert books_score("visitor-1") > books_score("visitor-2") + 0.01


def test_a_visitors_own_unknown_item_can_be_shown(shop):
    reasons = {item: reason for item, _, reason in last_list(shop, ["just-in", "toys-1"])}
    assert reasons["just-in"] == "recently_seen"


def test_seen_items_sink_where_nobody_returns_to_one():
    model = trained(shop_log(repeats=False))
    assert not {"toys-1", "toys-2"} & set(shown(model, ["toys-1", "toys-2", "toys-3"]))


def test_a_three_item_catalogue_gives_the_other_two():
    assert sorted(shown(trained(log_of("abc", "xyz")), ["x"])) == ["y", "z"]


def test_without_a_model_the_list_is_the_visitors_recent_items():
    assert shown(None, ["a", "b", "", "c", "d"]) == ["c", "b", "a"]
    assert shown(None, ["a"]) == []
    assert shown(None, ["a", "b"] + ["c"] * 100) == ["b", "a"]


def test_a_late_event_bars_its_own_item_and_not_the_newest():
    assert shown(None, ["a", "c", "b"], minutes=[0, 2, 1]) == ["c", "a"]


def test_seen_items_are_excluded_however_long_the_history(shop):
    seen = ["toys-1", *(f"unknown-{number}" for number in range(999)), "toys-2"]
    assert set(shown(shop, seen, exclude_seen=True, top_k=200)) == set(item_names(shop)) - set(seen)


def test_an_empty_batch_gives_no_lists(shop):
    (views,) = views_of(log_of("a", "x"))
    assert read(Ranker(shop, RankingSettings()), views._replace(rows=views.rows[:0])) == []


def test_scores_equal_their_numpy_twin(shop):
    hmm, intent, taste, _, candidates, habits, *_ = shop.parameters
    names = item_names(shop)
    clicks = [names.index(name) for name in ("toys-1", "books-2", "toys-3")]
    forecast = hmm.initial
    for item in clicks:
        forecast = forecast * hmm.emissions[item] / (forecast @ hmm.emissions[item]) @ hmm.transitions
    h = np.average(intent.contexts[clicks], 0, CONTEXT_DECAY ** np.array([2, 1, 0]))
    liking = taste.items[clicks].mean(axis=0) @ taste.projection
    recency = np.bincount(clicks, (1 - RECENCY_DECAY) * RECENCY_DECAY ** np.array([2, 1, 0]), len(names))
    others = np.arange(len(names)) != clicks[-1]

    def softmax(logits):
        return np.exp(logits) / np.exp(logits[others]).sum()

    sources = [
        softmax(intent.targets @ h + intent.biases),
        hmm.emissions @ forecast,
        softmax(TASTE_SHARPNESS * taste.items @ liking),
        candidates.popularity,
    ]
    returning = habits.return_share[0] / USUAL_RETURN_SHARE
    weights = list(HMM_MF_WEIGHTS.values())
    expected = np.dot(weights[1:], sources) * np.where(recency > 0, min(returning, 1), 1)
    expected = (expected + weights[0] * returning * recency) / (weights[0] * returning + sum(weights[1:]))
    scores = {item: score for item, score, _ in last_list(shop, [names[item] for item in clicks], top_k=200)}
    assert scores == pytest.approx(
        dict(zip(np.array(names)[others], expected[others], strict=True)), rel=1e-3
    )


@quick
@given(st.lists(st.integers(0, 5)), st.integers(1, 8))
def test_selection_equals_a_stable_sort(scores, count):
    places = np.empty(count, np.int32)
    size = select_best(np.array(scores, np.float32), places)
    assert places[:size].tolist() == sorted(range(len(scores)), key=lambda place: -scores[place])[:count]


def messy_log(model, seed, count):
    """Three visitors, with searches, unknown items, late events, long sessions and a pause."""
    rng = np.random.default_rng(seed)
    items = rng.choice([*item_names(model), *[""] * 5, *(f"unknown-{number}" for number in range(9))], count)
    minutes = (
        10 + np.arange(count) // 8 - 9 * (rng.random(count) < 0.1) + 60 * (np.arange(count) > 0.8 * count)
    )
    return log_of(rng.choice(["visitor-1", "ann", "bob"], count), items, minutes)


@pytest.mark.parametrize(
    "ranking, top_k, exclude_seen, with_model",
    list(product(["fitted", "hmm_mf"], [1, 10, 200], *[[False, True]] * 2)),
)
def test_every_list_keeps_the_contract(shop, ranking, top_k, exclude_seen, with_model):
    log = messy_log(shop, top_k, 300)
    ranker = Ranker(
        shop if with_model else None, RankingSettings(ranking=ranking, top_k=top_k, exclude_seen=exclude_seen)
    )
    seen = {}
    for click, entries in zip(log.to_pylist(), read(ranker, *views_of(log)), strict=True):
        own = seen.setdefault(click["user_id"], set())
        own.add(click["item_id"])
        clicked = Counter(item for items in seen.values() for item in items if ranking == "fitted")
        confirmed = [item for item, visitors in clicked.items() if visitors > 1]
        allowed = {*own, *confirmed, *(item_names(shop) if with_model else ())} - {"", click["item_id"]}
        allowed -= own if exclude_seen else set()
        items, scores = {item for item, _, _ in entries}, [score for _, score, _ in entries]
        assert items <= allowed
        assert len(items) == len(entries) == min(top_k, len(allowed))
        assert scores == sorted(scores, reverse=True)
        assert all(0 <= score <= 1 for score in scores)


@pytest.mark.parametrize("hmm_inference", ["belief", "decoded"])
def test_lists_do_not_depend_on_batches_restarts_or_evictions(shop, hmm_inference, monkeypatch):
    log, settings = messy_log(shop, 0, 400), RankingSettings(ranking="hmm_mf", hmm_inference=hmm_inference)
    expected = read(Ranker(shop, settings), *views_of(log))
    for batch_rows, slots in product([1, 7, 100], [2, 1024]):
        monkeypatch.setattr(interests, "MEMO_SLOTS", slots)
        batches, ranker = views_of(log, batch_rows), Ranker(shop, settings)
        assert [entries for views in batches for entries in read(ranker, views)] == expected
        assert [entries for views in batches for entries in read(Ranker(shop, settings), views)] == expected


def test_fitted_lists_do_not_depend_on_batches_or_on_later_events(shop):
    log = messy_log(shop, 0, 400)
    expected = read(Ranker(shop, RankingSettings()), *views_of(log))
    for batch_rows in (1, 7, 100):
        ranker = Ranker(shop, RankingSettings())
        assert [entries for views in views_of(log, batch_rows) for entries in read(ranker, views)] == expected


def test_learning_without_lists_leaves_the_same_behind(shop):
    first, second = views_of(messy_log(shop, 0, 400), 200)
    ranking, learning = Ranker(shop, RankingSettings()), Ranker(shop, RankingSettings())
    ranking.rank(first)
    learning.learn(first)
    assert read(learning, second) == read(ranking, second)
