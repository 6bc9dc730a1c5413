import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from benchmarks.models import lfm
from benchmarks.models.top_ten import Split, measure, split_of


def club_log(users=400, films=60, rated=45):
    """User u rates films of club u mod 4 alone."""
    rng = np.random.default_rng(0)
    items = np.concatenate([user % 4 * films + rng.permutation(films)[:rated] for user in range(users)])
    return pa.table({"user_id": np.arange(users).repeat(rated).astype(str), "item_id": items.astype(str)})


def test_the_split_holds_out_an_eighth_of_the_rows():
    train, test = split_of(log := club_log())
    assert (train + test).nnz == train.nnz + test.nnz == len(log)
    assert test.nnz / len(log) == pytest.approx(1 / 8, abs=0.01)


def test_lists_hold_unseen_training_items_for_users_with_test_rows():
    # Lower numbers score higher. Nobody trained on item 1, so user 0's list is items 2 to 11.
    train, test = np.zeros((2, 2, 14), np.float32)
    train[0, 0] = train[1, 2:] = 1
    test[0, [1, 2, 11, 12]] = 1
    scores = np.tile(-np.arange(14, dtype=np.float32), (2, 1))
    figures = measure(scores, Split(csr_array(train), csr_array(test)))
    assert figures == {"precision": 20, "recall": 50, "coverage": 76.92, "popularity": 0.693}


def test_only_the_nearest_other_rows_keep_their_cosines():
    table = csr_array(np.array([[1, 1, 1, 1], [1, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]], np.float32))
    close = 3**0.5 / 2
    expected = [[0, close, 0, 0], [close, 0, 0, 0], [0.5, 0, 0, 0], [0, 0, 0, 0]]
    assert_allclose(lfm.nearest(table, 1), expected, atol=1e-6)


def test_every_model_finds_the_planted_clubs(tmp_path, monkeypatch):
    pq.write_table(club_log(), tmp_path / "clubs.parquet")
    monkeypatch.setenv("BENCHMARK_DATA", str(tmp_path))
    figures = lfm.run("clubs", seed=0)
    # A user's club has about 21 unseen films, and 5.6 of them are held out: 27%, against 3% by chance.
    for prefix in ("", "quick_mf_", "best_mf_", "user_knn_", "item_knn_"):
        assert 20 < figures[f"{prefix}precision"] < 32, prefix
