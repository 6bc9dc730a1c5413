"""The published split of MovieLens 1M, and the scores of each user's ten best unseen items on it."""

import random
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from streams.jit.kernels import Floats

TOP = 10
FOLDS = 8


class Split(NamedTuple):
    """Each is (users, items), and 1 where the user rated the item."""

    train: csr_array
    test: csr_array


def split_of(log: pa.Table) -> Split:
    """Hold out one row in FOLDS. The draws are Python's own, in file order, as in the published run."""
    draws = random.Random(1)
    held_out = np.array([draws.randint(0, FOLDS - 1) == 0 for _ in range(len(log))])
    users, items = (
        log[name].combine_chunks().dictionary_encode().indices.to_numpy() for name in ("user_id", "item_id")
    )
    shape = users.max() + 1, items.max() + 1
    tables = (
        csr_array((np.ones(rows.sum(), np.float32), (users[rows], items[rows])), shape).sign()
        for rows in (~held_out, held_out)
    )
    return Split(*tables)


def measure(scores: Floats, split: Split) -> dict[str, float]:
    """Evaluate `scores` (users, items) for the users who have test rows.

    Popularity is the mean ln(1 + training count); the other figures are percentages.
    """
    counts = split.train.sum(axis=0)
    costs = -scores
    costs[split.train.nonzero()] = costs[:, counts == 0] = np.inf
    users = np.flatnonzero(np.diff(split.test.indptr))
    lists = np.argpartition(costs[users], TOP)[:, :TOP]
    hits = float(split.test[users.repeat(TOP), lists.ravel()].sum())
    return {
        "precision": round(100 * hits / lists.size, 2),
        "recall": round(100 * hits / split.test.nnz, 2),
        "coverage": round(100 * len(np.unique(lists)) / int(np.count_nonzero(counts)), 2),
        "popularity": round(float(np.log1p(counts[lists], dtype=np.float64).mean()), 3),
    }
