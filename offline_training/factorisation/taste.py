"""Trains long-term taste: visitor × item factors, by ALS or by SGD on squared error.

For SGD, visitors and items are each divided into STRATA groups. The cells along one diagonal of that grid
share no visitor and no item, so threads train them in parallel.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from inference.model.factors import Feedback, Taste, strength_of
from offline_training.data.compact import numbered
from offline_training.data.dataset import Dataset
from offline_training.data.groups import Groups, group
from offline_training.data.interest import roles_of
from offline_training.factorisation.als import alternate
from offline_training.pool import Share, TrainingPool
from offline_training.settings import TrainingSettings
from offline_training.warm_start import COLD, WarmStart
from streams.errors import NextclickError
from streams.jit.kernels import Bytes, Floats, Ints, Longs, kernel, vector_kernel
from streams.jit.strings import keys_of, mix, texts_of
from streams.jit.vectors import dot
from streams.settings import RoleSettings

STRATA = 16
LEARNING_RATE = 0.08
RATE_DECAY = 0.9  # per epoch
L2 = 0.02
START_NORM = 0.5
WARM_NOISE = 0.02  # share of the random start that is kept, or a factor that shrank to zero would stay there
MAX_WEIGHT = 3.0  # a larger step could overshoot
PROJECTED_VISITORS = 50_000  # the fold-in is fitted to at most this many visitors


class Ratings(NamedTuple):
    """Visitor v's distinct items are `items[bounds[v]:bounds[v + 1]]`, in ascending order."""

    bounds: Longs
    items: Ints
    labels: Floats
    weights: Floats


class _Epoch(NamedTuple):
    rate: float
    seed: int
    negative_ratio: float
    sampling_table: Groups  # by stratum: the items to draw negatives from, repeated by their weight
    losses: Floats  # (STRATA,), by the visitors' stratum


def feedback_of(log: pa.Table, settings: TrainingSettings) -> Feedback:
    """Return the event types' weights and, for explicit feedback, the ratings' mean and deviation."""
    scale = []
    if settings.feedback == "explicit":
        values = log["value"].to_numpy()
        if not len(values := values[np.isfinite(values)].astype(np.float64)):
            raise NextclickError(
                "the log has no ratings for explicit feedback; name their column with --field value=NAME"
            )
        scale = [values.mean(), np.float32(values.std()) or 1]
    weights = settings.event_weights
    keys = keys_of(texts_of(list(weights)))
    return Feedback(keys, np.array(list(weights.values()), np.float32), np.array(scale, np.float32))


def ratings_of(log: pa.Table, dataset: Dataset, feedback: Feedback, settings: RoleSettings) -> Ratings:
    """Merge each visitor's events on an item into one rating.

    Explicit feedback gives their mean. Implicit feedback gives label 1, and a weight that grows with them.
    """
    explicit = len(feedback.rating_scale) > 0
    strengths = _strengths(log, feedback, settings)[dataset.rows]
    counted = np.flatnonzero((dataset.items >= 0) & (np.isfinite(strengths) if explicit else strengths > 0))
    shape = len(dataset.visitor_keys), len(dataset.item_counts)

    def totals(values: Floats) -> csr_array:
        bounds = np.searchsorted(counted, dataset.visitor_bounds).astype(np.int32)
        table = csr_array((values, dataset.items[counted], bounds), shape)
        table.sum_duplicates()
        return table

    sums = totals(strengths[counted])
    ones = np.ones(len(sums.data), np.float32)
    if explicit:
        labels, weights = sums.data / totals(np.ones(len(counted), np.float32)).data, ones
    else:
        labels, weights = ones, np.minimum(np.log2(1 + sums.data), MAX_WEIGHT)
    return Ratings(sums.indptr.astype(np.int64), sums.indices.astype(np.int32), labels, weights)


def _strengths(log: pa.Table, feedback: Feedback, settings: RoleSettings) -> Floats:
    strengths: Floats = log["value"].to_numpy().copy()
    types, names = numbered(log["event_type"])
    _weigh_values(feedback, keys_of(texts_of(names))[types], roles_of(log, settings), strengths)
    return strengths


@kernel
def _weigh_values(feedback: Feedback, types: Longs, roles: Bytes, values: Floats) -> None:
    for i in range(len(values)):
        values[i] = strength_of(feedback, types[i], roles[i], values[i])


def fit_taste(
    ratings: Ratings,
    item_counts: Longs,
    settings: TrainingSettings,
    rng: np.random.Generator,
    pool: TrainingPool,
    start: WarmStart = COLD,
) -> tuple[Taste, list[float]]:
    """Return the factors, and each epoch's loss per rating."""
    factors = settings.taste_factors
    visitors, items = (
        rng.standard_normal((rows, factors), np.float32)
        for rows in (len(ratings.bounds) - 1, len(item_counts))
    )
    visitors *= START_NORM / factors**0.5
    items *= START_NORM / factors**0.5
    taste = Taste(visitors, items, np.empty((factors, factors), np.float32))
    epochs = settings.mf_epochs
    if start.taste:
        items *= WARM_NOISE
        start.blend(items, start.taste.items, 1 - WARM_NOISE)
        visitors *= WARM_NOISE
        visitors += _mean_items(taste, ratings, slice(None)) @ start.taste.projection
        epochs = start.rounds(epochs)
    if settings.feedback == "implicit" and settings.taste_solver == "als":
        confidences = _table(taste, ratings, settings.als_confidence * ratings.weights)
        curve = alternate(visitors, items, confidences, settings.als_l2, epochs, pool)
    else:
        curve = _run_epochs(taste, ratings, item_counts, settings, epochs, rng, pool)
    taste.projection[:] = _projection(taste, ratings)
    return taste, curve


def _table(taste: Taste, ratings: Ratings, values: Floats) -> csr_array:
    bounds = ratings.bounds.astype(np.int32)  # or SciPy would widen the items to match
    return csr_array((values, ratings.items, bounds), (len(taste.visitors), len(taste.items)))


def _run_epochs(
    taste: Taste,
    ratings: Ratings,
    item_counts: Longs,
    settings: TrainingSettings,
    epochs: int,
    rng: np.random.Generator,
    pool: TrainingPool,
) -> list[float]:
    """Train by SGD, with the last `epochs` learning rates of the schedule. Return each epoch's loss."""
    copies = item_counts if settings.negative_sampling == "popularity" else 1
    repeated = np.repeat(np.arange(len(item_counts), dtype=np.int32), copies)
    places, bounds = group(repeated % STRATA, STRATA)
    sampling_table = Groups(repeated[places], bounds)
    ratio = float(settings.negative_ratio if settings.feedback == "implicit" else 0)
    curve = []
    for number in pool.rounds("Long-term taste (SGD)", epochs):
        seed = int(rng.integers(2**62))
        rate = LEARNING_RATE * RATE_DECAY ** (settings.mf_epochs - epochs + number)
        epoch = _Epoch(rate, seed, ratio, sampling_table, np.zeros(STRATA, np.float32))
        for diagonal in rng.permutation(STRATA):
            pool.run(_train_diagonal, taste, ratings, epoch, diagonal)
        curve.append(float(epoch.losses.sum()) / max(len(ratings.items), 1))
    return curve


def _mean_items(taste: Taste, ratings: Ratings, visitors: slice) -> Floats:
    """Return the weighted mean of each visitor's item factors."""
    strengths = _table(taste, ratings, ratings.labels * ratings.weights)[visitors]
    means: Floats = strengths @ taste.items / np.maximum(abs(strengths).sum(axis=1), 1e-9)[:, None]
    return means


def _projection(taste: Taste, ratings: Ratings) -> Floats:
    """Fit the matrix for `fold_in_taste`: a ridge regression of visitors' factors on their items' mean."""
    sample = slice(None, None, len(taste.visitors) // PROJECTED_VISITORS + 1)
    means = _mean_items(taste, ratings, sample)
    gram = (means.T @ means).astype(np.float64)
    ridge = (0.01 * np.trace(gram) / len(gram) + 1e-9) * np.eye(len(gram))
    return np.linalg.solve(gram + ridge, means.T @ taste.visitors[sample]).astype(np.float32)


@vector_kernel
def descend(p: Floats, q: Floats, label: float, rate: float, l2: float) -> float:
    """With e = label − p · q: p += rate · (e · q − l2 · p), and q likewise from the old p. Return e².

    Textbook code updates q from the new p. That inflates q, and diverges at high rates.
    """
    error = label - dot(p, q)
    kept, step = np.float32(1 - rate * l2), np.float32(rate * error)
    for f in range(len(p)):
        p[f], q[f] = kept * p[f] + step * q[f], kept * q[f] + step * p[f]
    return error * error


@kernel
def _train_visitor(taste: Taste, ratings: Ratings, epoch: _Epoch, visitor: int, stratum: int) -> float:
    """Take an SGD step on each of the visitor's items in one stratum, then on negatives drawn from it."""
    first, last = ratings.bounds[visitor], ratings.bounds[visitor + 1]
    p, own, loss = taste.visitors[visitor], ratings.items[first:last], 0.0
    for at in range(first, last):
        if ratings.items[at] % STRATA == stratum:
            rate = epoch.rate * ratings.weights[at]
            loss += descend(p, taste.items[ratings.items[at]], ratings.labels[at], rate, L2)
    sampling_table = epoch.sampling_table.members[
        epoch.sampling_table.bounds[stratum] : epoch.sampling_table.bounds[stratum + 1]
    ]
    random_bits = mix(epoch.seed + visitor * STRATA + stratum)
    expected_draws = epoch.negative_ratio * len(own) * len(sampling_table) / len(epoch.sampling_table.members)
    for draw in range(int(expected_draws + (random_bits & 0xFFFF) / 0x10000)):  # rounded up or down at random
        item = sampling_table[(mix(random_bits + draw) & 0x7FFFFFFF) * len(sampling_table) >> 31]
        if own[min(np.searchsorted(own, item), len(own) - 1)] != item:
            loss += descend(p, taste.items[item], np.float32(0), epoch.rate, L2)  # type: ignore[arg-type]
    return loss


@kernel
def _train_diagonal(taste: Taste, ratings: Ratings, epoch: _Epoch, diagonal: int, share: Share) -> None:
    """Train this thread's cells of one diagonal.

    Visitors are assigned to strata in runs of 64, so that each thread reads contiguous memory.
    """
    for stratum in range(share.part, STRATA, share.parts):
        loss = 0.0
        for first in range(stratum * 64, len(taste.visitors), STRATA * 64):
            for visitor in range(first, min(first + 64, len(taste.visitors))):
                loss += _train_visitor(taste, ratings, epoch, visitor, (stratum + diagonal) % STRATA)
        epoch.losses[stratum] += loss
