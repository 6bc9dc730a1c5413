import numpy as np

from inference.rank_metrics import CUTOFF, is_move, reciprocal_rank, reciprocal_ranks


def test_a_target_scores_one_over_its_rank_or_nothing():
    lists = np.tile([7, 8, 9], (4, 1))
    assert reciprocal_ranks(lists, np.array([7, 8, 9, 6])).tolist() == [1, 1 / 2, 1 / 3, 0]


def test_a_rank_past_the_cutoff_scores_nothing():
    assert (reciprocal_rank(20, 20), reciprocal_rank(21, 20)) == (1 / 20, 0)


def test_the_live_counters_millionths_are_exact():
    for rank in range(1, CUTOFF + 1):
        assert int(1_000_000 * reciprocal_rank(rank, CUTOFF)) == 1_000_000 // rank


def test_a_repeat_or_an_event_without_an_item_is_not_a_move():
    assert is_move(np.array([1, 1, 1, -1]), np.array([2, 1, -1, 2]), -1).tolist() == [
        True,
        False,
        False,
        True,
    ]
