import numpy as np
import pytest
from numpy.testing import assert_allclose

from inference.model.hmm import Hmm
from inference.model.hmm_filter import forecast_interest, new_hmm_filter
from inference.settings import RankingSettings
from streams.jit.hash_table import ABSENT, find, lookup_of
from streams.jit.strings import keys_of, texts_of
from tests.support.generated import log_of, random_hmm, views_of

LOOKUP = lookup_of(keys_of(texts_of(list("abc"))))
HMM = random_hmm(np.random.default_rng(0), states=5, items=3)
STICKY = Hmm(
    *(
        np.array(rows, np.float32)
        for rows in ([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.998, 0.001], [0.001, 0.998], [0.001, 0.001]])
    )
)


def forecasts(hmm, items, minutes=None, interests=None, **settings):
    (views,) = views_of(log_of(["ann"] * len(items), items, minutes))
    interests = interests or new_hmm_filter(hmm, RankingSettings(**settings))
    found = np.empty((len(items), len(hmm.initial)), np.float32)
    for view, out in zip(views.rows, found, strict=True):
        forecast_interest(hmm, interests, LOOKUP, views, view, out)
    return found


def numpy_forecast(items):
    forecast = HMM.initial
    for item in items:
        belief = forecast * (HMM.emissions["abc".index(item)] if item in "abc" else 1)
        forecast = belief / belief.sum() @ HMM.transitions
    return forecast


def test_the_filter_equals_its_numpy_twin():
    items = "".join(np.random.default_rng(1).choice(list("abc?"), 130))
    expected = [numpy_forecast(items[:end]) for end in range(1, 131)]
    assert_allclose(forecasts(HMM, items), expected, rtol=1e-4)


def test_each_session_starts_from_the_initial_distribution():
    assert_allclose(forecasts(HMM, "abc", minutes=[0, 1, 32])[-1], numpy_forecast("c"), rtol=1e-5)


def test_a_late_event_takes_its_place():
    assert_allclose(forecasts(HMM, "acb", minutes=[0, 2, 1])[-1], numpy_forecast("abc"), rtol=1e-5)


def test_an_event_takes_one_step_from_the_memo():
    interests = new_hmm_filter(HMM, RankingSettings())
    forecasts(HMM, "ab", interests=interests)
    interests.memo_forecasts[:] = HMM.initial
    assert_allclose(forecasts(HMM, "abc", interests=interests)[-1], numpy_forecast("c"), rtol=1e-5)


def test_the_initial_distribution_serves_until_a_visitor_has_enough_events():
    found = forecasts(HMM, "abc", hmm_min_events=3)
    assert_allclose(found, [HMM.initial, HMM.initial, numpy_forecast("abc")], rtol=1e-5)


@pytest.mark.parametrize("items, state", [("a", 0), ("ab", 1), ("aaab", 0), ("aaabb", 1), ("bb??", 1)])
def test_the_decoded_state_is_a_vote_of_the_last_three(items, state):
    assert_allclose(forecasts(STICKY, items, hmm_inference="decoded")[-1], STICKY.transitions[state])


def test_the_lookup_finds_keys_that_share_a_slot():
    keys = np.arange(-50, 50) << 32
    lookup = lookup_of(keys)
    assert [find(lookup, key) for key in keys] == list(range(100))
    assert find(lookup, 77 << 32) == find(lookup_of(keys[:0]), 0) == ABSENT
