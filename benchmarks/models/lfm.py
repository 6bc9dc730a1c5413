"""The published latent factor model on MovieLens 1M, beside ALS and two nearest-neighbour baselines.

The published recipe should score precision 25.9, recall 12.44,
coverage 26.5 and popularity 7.107. Times are CPU seconds on one thread, with compilation left out.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from scipy.sparse import csr_array

from benchmarks.models.top_ten import measure, split_of
from benchmarks.support.data import log_path
from offline_training.factorisation.taste import Ratings, fit_taste
from offline_training.pool import TrainingPool, training_pool
from offline_training.settings import TrainingSettings
from streams.jit.kernels import Floats, Ints, Longs, kernel, vector_kernel
from streams.jit.vectors import dot

FACTORS = 100
EPOCHS = 50
RATE = 0.02
RATE_DECAY = 0.9
L2 = 0.01
DRAWS = 15  # random items drawn for each positive
NEGATIVES = 5  # of those draws are kept, before repeats are removed

QUICK = TrainingSettings(taste_factors=64, als_confidence=1, als_l2=20, mf_epochs=4)
BEST = TrainingSettings(taste_factors=96, als_confidence=2, als_l2=40, mf_epochs=10)
USER_NEIGHBOURS = 80
ITEM_NEIGHBOURS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log", default="ml1m", help="name of a Parquet log")
    parser.add_argument("--seed", type=int, default=0, help="of the factors; the split is fixed")


def run(log: str, seed: int) -> dict[str, Any]:
    split = split_of(pq.read_table(log_path(log), columns=["user_id", "item_id"]))
    figures: dict[str, Any] = {"log": log, "train_rows": split.train.nnz, "test_rows": split.test.nnz}
    with training_pool(1, progress=False) as pool:
        models: dict[str, Callable[[csr_array], tuple[Floats, Floats]]] = {
            "": partial(published_factors, seed=seed),
            "quick_mf_": partial(taste_factors, settings=QUICK, seed=seed, pool=pool),
            "best_mf_": partial(taste_factors, settings=BEST, seed=seed, pool=pool),
            "user_knn_": lambda train: (nearest(train, USER_NEIGHBOURS), train.T),
            "item_knn_": lambda train: (train, nearest(train.T, ITEM_NEIGHBOURS).T),
        }
        for prefix, fit in models.items():
            fit(split.train[:2])  # compiles
            started = time.process_time()
            users, items = fit(split.train)
            seconds = round(time.process_time() - started, 3)
            scores = measure(users @ items.T, split) | {"fit_cpu_s": seconds}
            figures |= {prefix + name: value for name, value in scores.items()}
    return figures


def taste_factors(
    train: csr_array, settings: TrainingSettings, seed: int, pool: TrainingPool
) -> tuple[Floats, Floats]:
    ratings = Ratings(train.indptr.astype(np.int64), train.indices.astype(np.int32), train.data, train.data)
    counts = train.sum(axis=0).astype(np.int64)
    taste, _ = fit_taste(ratings, counts, settings, np.random.default_rng(seed), pool)
    return taste.visitors, taste.items


def nearest(table: csr_array, count: int) -> Floats:
    """Return (rows, rows): each row's cosines with its `count` nearest other rows, and 0 elsewhere."""
    rows = table.toarray()
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    cosines: Floats = rows @ rows.T
    np.fill_diagonal(cosines, 0)
    for row in cosines:
        row[np.argsort(row)[:-count]] = 0
    return cosines


def published_factors(train: csr_array, seed: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(seed)
    users, items = (rng.random((rows, FACTORS), np.float32) for rows in train.shape)
    rated = np.unique(train.indices).astype(np.int32)
    for epoch in range(EPOCHS):
        last_users = np.full((2, len(items)), -1, np.int64)
        for user, own in enumerate(np.split(train.indices.astype(np.int32), train.indptr[1:-1])):
            draws = rated.take(rng.integers(len(rated), size=DRAWS * len(own)))
            _train_user(users, items, user, own, draws, last_users, RATE * RATE_DECAY**epoch)
    return users, items


@vector_kernel
def textbook_step(p: Floats, q: Floats, label: float, rate: float, l2: float) -> None:
    """With e = label − p · q: p += rate · (e · q − l2 · p), and then q likewise from the new p."""
    kept, step = np.float32(1 - rate * l2), np.float32(rate * (label - dot(p, q)))
    for f in range(len(p)):
        p[f] = kept * p[f] + step * q[f]
        q[f] = kept * q[f] + step * p[f]


@kernel
def _train_user(
    users: Floats, items: Floats, user: int, own: Ints, draws: Ints, last_users: Longs, rate: float
) -> None:
    """Train on a user's positives, then on their negatives.

    `last_users` (2, items) holds the last user for whom each item was a positive, and a negative.
    """
    positive_for, negative_for = last_users[0], last_users[1]
    for item in own:
        positive_for[item] = user
        textbook_step(users[user], items[item], 1.0, rate, L2)
    remaining = NEGATIVES * len(own)
    for item in draws:
        if remaining and positive_for[item] != user:
            remaining -= 1
            if negative_for[item] != user:
                negative_for[item] = user
                textbook_step(users[user], items[item], 0.0, rate, L2)
