from itertools import pairwise, permutations

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from inference.model.hmm import Hmm, observe, viterbi
from offline_training.data.dataset import dataset_of
from offline_training.hmm.baum_welch import SMOOTHING, improve, reestimate
from offline_training.hmm.forward_backward import expect, forward
from offline_training.hmm.prefix_trees import Sequences, sequences_of, trees_of
from offline_training.pool import training_pool
from streams.settings import BehaviourSettings
from tests.support.generated import item_names, log_of, random_hmm, trained

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
cases = given(st.integers(0, 2**32), st.integers(1, 40), st.lists(st.integers(1, 60), min_size=1, max_size=5))
ITEMS = 9


@pytest.fixture(scope="module")
def pool():
    with training_pool(2, progress=False) as pool:
        yield pool


def case(seed, states, sizes):
    rng = np.random.default_rng(seed)
    items = rng.integers(ITEMS, size=sum(sizes), dtype=np.int32)
    return random_hmm(rng, states, ITEMS), Sequences(items, np.cumsum([0, *sizes]))


def peer_of(hmm):
    priors = dict.fromkeys(("startprob_prior", "transmat_prior", "emissionprob_prior"), 1 + SMOOTHING)
    peer = CategoricalHMM(len(hmm.initial), n_features=ITEMS, n_iter=1, init_params="", **priors)
    peer.startprob_, peer.transmat_ = hmm.initial.astype(float), hmm.transitions.astype(float)
    peer.emissionprob_ = hmm.emissions.T.astype(float)
    return peer


@quick
@cases
def test_forward_and_backward_agree_with_hmmlearn(seed, states, sizes):
    hmm, sequences = case(seed, states, sizes)
    log_likelihood, posteriors = peer_of(hmm).score_samples(sequences.items[:, None], sizes)
    (tree,) = trees_of(sequences)
    expected = expect(hmm, hmm.transitions.T.copy(), tree)
    assert expected.log_likelihood == pytest.approx(log_likelihood, rel=1e-4)
    by_item = np.eye(ITEMS)
    assert_allclose(
        by_item[:, tree.items] @ expected.posteriors, by_item[:, sequences.items] @ posteriors, atol=1e-3
    )


@quick
@cases
def test_viterbi_finds_a_path_as_likely_as_hmmlearns(seed, states, sizes):
    hmm, (items, _) = case(seed, states, sizes)
    path = np.empty(len(items), np.int32)
    viterbi(hmm, np.log(hmm.transitions), items, np.empty((len(items), states), np.float32), path)
    steps = [[hmm.initial[path[0]]], hmm.transitions[path[:-1], path[1:]], hmm.emissions[items, path]]
    assert np.log(np.concatenate(steps)).sum() == pytest.approx(
        peer_of(hmm).decode(items[:, None])[0], rel=1e-5
    )


@pytest.mark.parametrize(
    "states, sizes", [(5, [1, 30, 7, 200]), (33, [1, 50, 2] * 40), (3, [70] * 1000), (4, [1, 2, 3, 6] * 900)]
)
def test_a_round_agrees_with_hmmlearn(pool, states, sizes):
    hmm, sequences = case(1, states, sizes)
    peer = peer_of(hmm).fit(sequences.items[:, None], sizes)
    after, log_likelihood = reestimate(hmm, trees_of(sequences), pool)
    assert log_likelihood == pytest.approx(peer.monitor_.history[0], rel=1e-5)
    assert_allclose(after.initial, peer.startprob_, rtol=1e-3)
    assert_allclose(after.transitions, peer.transmat_, rtol=1e-3)
    assert_allclose(after.emissions.T, peer.emissionprob_, rtol=1e-3)


def test_an_unknown_item_only_lets_time_pass():
    hmm, _ = case(2, 4, [1])
    (tree,) = trees_of(Sequences(np.array([3, -1, 5], np.int32), np.array([0, 3])))
    found = forward(hmm, tree)
    assert found.scales[1] == pytest.approx(1)
    assert_allclose(found.alphas[2], found.alphas[1] @ hmm.transitions, rtol=1e-5)
    posteriors = expect(hmm, hmm.transitions.T.copy(), tree).posteriors
    assert_allclose(posteriors.sum(axis=1), 1, rtol=1e-5)


def test_sequences_share_the_nodes_of_a_common_beginning():
    # root ─ 1 ─ 2 ─ 3      the sequences 1 2 3, 4 2, 1 2 and 1 5
    #    │   └── 5
    #    └── 4 ─ 2
    (tree,) = trees_of(Sequences(np.array([1, 2, 3, 4, 2, 1, 2, 1, 5], np.int32), np.array([0, 3, 5, 7, 9])))
    assert tree.items.tolist() == [1, 4, 2, 5, 2, 3]
    assert tree.stems.tolist() == [1, 2, 3, 0, 0, 0]
    assert tree.parents.tolist() == [0, 0, 1, 1, 2, 3]
    assert tree.visits.tolist() == [3, 1, 2, 1, 1, 1]
    assert tree.ends.tolist() == [0, 0, 1, 1, 1, 1]


def test_a_state_out_of_use_keeps_valid_rows(pool):
    arrays = [1, 0], [[1, 0], [0, 1]], [[0.5, 0.5], [0.5, 0.5]]
    hmm = Hmm(*(np.array(array, np.float32) for array in arrays))
    after, _ = reestimate(hmm, trees_of(Sequences(np.zeros(50, np.int32), np.array([0, 50]))), pool)
    assert all((array > 0).all() for array in after)
    assert_allclose([after.transitions[1], after.emissions[:, 1]], 0.5)


def test_the_likelihood_rises_until_it_levels_off(pool):
    hmm, sequences = case(3, 3, [40] * 50)
    _, curve = improve(hmm, trees_of(sequences), 500, pool)
    assert 2 < len(curve) < 500
    assert all(before < after for before, after in pairwise(curve))


def test_sequences_are_the_ends_of_sessions():
    # minute  0  1  2  3 ........ 34
    # ann     a  b  c  d          e
    log = log_of(["ann"] * 5, "abcde", minutes=[0, 1, 2, 3, 34])
    sequences = sequences_of(dataset_of(log, 10, BehaviourSettings()), longest=3)
    assert (sequences.items.tolist(), sequences.bounds.tolist()) == ([1, 2, 3, 4], [0, 3, 4])


PLANTED = Hmm(
    np.array([0.98, 0.01, 0.01], np.float32),
    (0.97 * np.eye(3) + 0.01).astype(np.float32),
    np.array(
        [[0.4, 0.35, 0.25, 0, 0, 0], [0, 0.2, 0.3, 0.3, 0.2, 0], [0, 0, 0.1, 0.2, 0.3, 0.4]], np.float32
    ).T.copy(),
)


def planted_sequences(rng, count):
    states, items = np.zeros(count, int), np.empty((count, 80), np.int32)
    for step in range(80):
        states = np.where(rng.random(count) < 0.03, rng.integers(3, size=count), states)
        below = PLANTED.emissions.T.astype(float).cumsum(axis=1)[states]
        items[:, step] = (rng.random((count, 1)) * below[:, -1:] >= below).sum(axis=1)
    sizes = rng.integers(30, 81, count)
    return Sequences(items[np.arange(80) < sizes[:, None]], np.cumsum([0, *sizes]))


def second_half_hit_rate(hmm, sequences):
    forecasts, belief = np.empty((len(sequences.items), 3), np.float32), np.empty(3, np.float32)
    for first, end in pairwise(sequences.bounds):
        forecast = hmm.initial.copy()
        for step in range(first, end):
            observe(hmm, forecast, belief, sequences.items[step])
            forecasts[step] = forecast
    guesses = (forecasts @ hmm.emissions.T).argmax(axis=1)
    steps = np.concatenate([np.arange((first + end) // 2, end) for first, end in pairwise(sequences.bounds)])
    return (guesses[steps - 1] == sequences.items[steps]).mean()


def test_training_recovers_the_planted_hmm():
    rng = np.random.default_rng(4)
    (items, bounds), held_out = planted_sequences(rng, 10_000), planted_sequences(rng, 2_000)
    model = trained(log_of(np.repeat(np.arange(10_000), np.diff(bounds)), items), hmm_states=3, mf_epochs=2)
    hmm = model.parameters.hmm._replace(
        emissions=model.parameters.hmm.emissions[np.argsort(item_names(model))]
    )

    order = min(
        map(list, permutations(range(3))), key=lambda to: abs(hmm.emissions[:, to] - PLANTED.emissions).sum()
    )
    assert_allclose(hmm.emissions[:, order], PLANTED.emissions, atol=0.02)
    assert_allclose(hmm.transitions[order][:, order], PLANTED.transitions, atol=0.01)
    assert_allclose(hmm.initial[order], PLANTED.initial, atol=0.02)
    best = second_half_hit_rate(PLANTED, held_out)
    assert best == pytest.approx(0.36, abs=0.01)
    assert second_half_hit_rate(hmm, held_out) == pytest.approx(best, abs=0.01)
