import numpy as np
from numpy.testing import assert_allclose

from benchmarks.models.lfm import textbook_step


def test_the_published_step_updates_the_item_from_the_new_user_vector():
    p, q = np.random.default_rng(0).standard_normal((2, 37), np.float32)
    error = 1 - p @ q
    moved = p + 0.05 * (error * q - 0.1 * p)
    expected = [moved, q + 0.05 * (error * moved - 0.1 * q)]
    textbook_step(p, q, 1.0, 0.05, 0.1)
    assert_allclose([p, q], expected, atol=1e-5)
