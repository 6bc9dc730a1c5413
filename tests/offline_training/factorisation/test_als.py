from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from offline_training.factorisation.als import PIECE_ROWS, Pairs, alternate, refit
from offline_training.factorisation.taste import Ratings, fit_taste
from offline_training.pool import training_pool
from offline_training.settings import TrainingSettings

FACTORS = 7
L2 = 2.0


@pytest.fixture
def pool():
    with training_pool(2, progress=False) as pool:
        yield pool


def case(levels, visitors=PIECE_ROWS + 30, items=40):
    """Random factors and confidences, 0 where a pair does not occur. Visitor 3 and item 5 have no pairs."""
    rng = np.random.default_rng(0)
    confidences = rng.choice(levels, (visitors, items)) * (rng.random((visitors, items)) < 0.2)
    confidences[3] = confidences[:, 5] = 0
    x, y = (rng.standard_normal((rows, FACTORS), np.float32) for rows in confidences.shape)
    return x, y, csr_array(confidences.astype(np.float32))


def labels_and_weights(table):
    dense = table.toarray().astype(float)
    return dense > 0, np.where(dense > 0, dense, 1)


def objective(x, y, table):
    labels, weights = labels_and_weights(table)
    return (weights * (labels - x @ y.T) ** 2).sum() + L2 * ((x**2).sum() + (y**2).sum())


@pytest.mark.parametrize("levels, steps", [([1], 1), ([0.5, 1, 4, 40], 3 * FACTORS)])
def test_a_refit_equals_its_numpy_twin(pool, levels, steps):
    x, y, table = case(levels)
    expected = [
        np.linalg.solve(y.T * weights @ y + L2 * np.eye(FACTORS), weights * labels @ y)
        for labels, weights in zip(*labels_and_weights(table), strict=True)
    ]
    loss = refit(x, y, Pairs(table.indptr.astype(np.int64), table.indices, table.data), L2, steps, pool)
    assert_allclose(x, expected, atol=2e-4)
    assert loss == pytest.approx(objective(x, y, table), rel=1e-4)


def test_every_round_lowers_the_objective(pool):
    x, y, table = case([1, 4, 40])
    curve = alternate(x, y, table, L2, 8, pool)
    assert all(before > after for before, after in pairwise(curve))
    assert curve[-1] == pytest.approx(objective(x, y, table) / table.nnz, rel=1e-4)


def test_factors_that_shrink_to_nothing_stay_finite(pool):
    x, y, table = case([1, 4])
    alternate(x, y, table, 1e6, 30, pool)
    assert not x.any()
    assert not y.any()


@pytest.mark.parametrize("solver", ["als", "sgd"])
def test_either_solver_gives_the_same_bits_on_any_number_of_threads(solver):
    *_, table = case([1, 2], visitors=3 * PIECE_ROWS, items=2 * PIECE_ROWS + 1)
    ratings = Ratings(table.indptr.astype(np.int64), table.indices, np.ones_like(table.data), table.data)
    settings, counts = TrainingSettings(taste_solver=solver, mf_epochs=2), np.bincount(table.indices)

    def bits(threads):
        with training_pool(threads, progress=False) as pool:
            taste, curve = fit_taste(ratings, counts, settings, np.random.default_rng(0), pool)
        return [array.tobytes() for array in taste], curve

    assert bits(1) == bits(2) == bits(5)
