import numpy as np
import pytest
from numpy.testing import assert_allclose

from inference.model.factors import CONTEXT_DECAY, Intent, fold_in_taste
from offline_training.data.dataset import dataset_of
from offline_training.factorisation.intent import GROUP, NEGATIVES, IntentBatch, find_gradients, new_gradients
from offline_training.factorisation.taste import descend, feedback_of, ratings_of
from offline_training.pool import Share
from offline_training.settings import TrainingSettings
from streams.errors import NextclickError
from streams.settings import BehaviourSettings
from tests.support.generated import AISLES, item_names, log_of, shop_log, trained


def test_intent_gradients_equal_their_numpy_twin():
    rng = np.random.default_rng(0)
    intent = Intent(*rng.standard_normal((2, 50, 13), np.float32), np.zeros(50, np.float32))
    items, ends = rng.integers(50, size=60, dtype=np.int32), np.arange(10, 10 + GROUP + 5, dtype=np.int32)
    items[9] = -1
    negatives = rng.integers(50, size=(2, NEGATIVES), dtype=np.int32)
    found = new_gradients(2, 13)
    find_gradients(intent, IntentBatch(items, np.full(60, 3, np.uint8), ends, negatives), found, Share(0, 1))

    by_negative = np.zeros_like(found.by_negative)
    for example, end in enumerate(ends):
        window, drawn = items[end - 2 : end + 1], negatives[example // GROUP]
        h = np.average(intent.contexts[window], 0, CONTEXT_DECAY ** np.array([2, 1, 0]) * (window >= 0))
        targets = intent.targets[[items[end + 1], *drawn]]
        odds = np.exp(targets @ h) * [True, *~np.isin(drawn, items[end : end + 2])]
        errors = np.eye(1 + NEGATIVES)[0] - odds / odds.sum()
        by_negative[example // GROUP] += np.outer(errors[1:], h)
        assert found.losses[example] == pytest.approx(-np.log(odds[0] / odds.sum()), abs=1e-4)
        assert_allclose(found.by_intent[example], errors @ targets, atol=1e-4)
    assert_allclose(found.by_negative, by_negative, atol=1e-4)


def test_a_taste_step_equals_its_numpy_twin():
    p, q = np.random.default_rng(0).standard_normal((2, 37), np.float32)
    error = 1 - p @ q
    moved = p + 0.05 * (error * q - 0.1 * p)
    expected = [moved, q + 0.05 * (error * p - 0.1 * q)]
    assert descend(p, q, np.float32(1), 0.05, 0.1) == pytest.approx(error**2, rel=1e-4)
    assert_allclose([p, q], expected, atol=1e-5)


def test_intent_learns_which_item_comes_next():
    # Every visitor walks five steps round a ring of 40 items.
    visitors, steps = np.divmod(np.arange(2000), 5)
    model = trained(log_of(visitors, (visitors + steps) % 40))
    names = np.array(item_names(model), int)
    assert names[model.parameters.candidates.neighbours[:, 0]].tolist() == ((names + 1) % 40).tolist()


@pytest.mark.parametrize("solver, sampling", [("als", "uniform"), ("sgd", "uniform"), ("sgd", "popularity")])
def test_implicit_taste_finds_each_visitors_aisle(solver, sampling):
    model = trained(shop_log(), taste_solver=solver, negative_sampling=sampling)
    taste = model.parameters.taste
    aisles = np.array([AISLES.index(name.partition("-")[0]) for name in item_names(model)])
    favourites = np.argsort(-taste.visitors @ taste.items.T)[:, :12]
    assert (aisles[favourites] == np.arange(600)[:, None] % 4).mean() > 0.95

    mean, newcomer = np.empty((2, 8), np.float32)
    fold_in_taste(
        taste, np.flatnonzero(aisles == 2)[:3].astype(np.int32), np.ones(3, np.float32), mean, newcomer
    )
    assert set(aisles[np.argsort(-taste.items @ newcomer)[:12]]) == {2}


def test_explicit_taste_predicts_ratings_it_has_not_seen():
    rng = np.random.default_rng(0)
    truth = 3 + rng.standard_normal((300, 2)) @ rng.standard_normal((2, 80)) / 2
    rated = rng.random(truth.shape) < 0.4
    model = trained(log_of(*np.nonzero(rated), values=truth[rated]), feedback="explicit")
    taste, (mean, deviation) = model.parameters.taste, model.parameters.feedback.rating_scale
    predicted = (
        mean + deviation * taste.visitors @ taste.items[np.argsort(np.array(item_names(model), int))].T
    )
    assert np.sqrt(np.mean((predicted - truth)[~rated] ** 2)) < 0.25 * truth.std()


def ratings(log, **settings):
    return ratings_of(
        log,
        dataset_of(log, 10, BehaviourSettings()),
        feedback_of(log, TrainingSettings(**settings)),
        BehaviourSettings(),
    )


def test_event_types_weigh_implicit_feedback():
    log = log_of(["ann"] * 6, "aaabcd", types=["view", "view", "unknown_type", "cart", "hide", "zoom"])
    found = ratings(log, event_weights="hide=0, Zoom=7")
    assert found.items.tolist() == [0, 1, 3]
    assert found.weights.tolist() == [2, 2, 3]  # log2(1 + the sum)


def test_explicit_feedback_averages_repeats_and_skips_events_without_a_rating():
    found = ratings(log_of(["ann"] * 5, "aabbc", values=[1, 5, 1, 1, np.nan]), feedback="explicit")
    assert found.items.tolist() == [0, 1]
    assert_allclose(found.labels, np.array([1, -1]) / np.sqrt(3), rtol=1e-5)


def test_explicit_feedback_needs_ratings():
    with pytest.raises(NextclickError, match="no ratings"):
        trained(log_of("aa", "xy"), feedback="explicit")
