"""The two factor models, and how a visitor's events are folded into each. An item below zero is unknown."""

from typing import NamedTuple

import numpy as np

from streams.jit.kernels import Floats, Ints, Longs, kernel, step, vector_step
from streams.jit.vectors import add_scaled, dot, product
from streams.signals.updates import weight_of

CONTEXT_EVENTS = 8  # the intent is made of at most this many of the window's events
CONTEXT_DECAY = 0.6  # an event's weight over that of the next
MAX_RATING_DEVIATIONS = 3.0  # one wild rating must not distort the factors


class Intent(NamedTuple):
    """Short-term intent: P(next item) ∝ exp(intent · targets[item] + biases[item])."""

    contexts: Floats  # (items, factors)
    targets: Floats  # (items, factors)
    biases: Floats  # (items,)


class Feedback(NamedTuple):
    """The weight of an event in its visitor's taste."""

    type_keys: Longs  # (types,): those of the setting `event_weights`
    type_weights: Floats  # (types,)
    rating_scale: Floats  # the ratings' mean and standard deviation; empty for implicit feedback


class Taste(NamedTuple):
    """Long-term taste: a visitor likes an item by visitors[visitor] · items[item]."""

    visitors: Floats  # (visitors, factors)
    items: Floats  # (items, factors)
    projection: Floats  # (factors, factors): from the mean of a visitor's items to their factors


@step
def _context_shares(items: Ints, shares: Floats) -> None:
    """Fill `shares` with each of the window's `items`' part in the intent: oldest first, summing to 1."""
    weight, total = 1.0, 0.0
    for i in range(len(items) - 1, -1, -1):
        shares[i] = weight if items[i] >= 0 else 0
        total += shares[i]
        weight *= CONTEXT_DECAY
    for i in range(len(items) if total else 0):
        shares[i] /= total


@vector_step
def _weighted_sum(out: Floats, vectors: Floats, items: Ints, weights: Floats) -> None:
    out[:] = 0
    for i in range(len(items)):
        if items[i] >= 0:
            add_scaled(out, weights[i], vectors[items[i]])


@kernel
def fold_in_intent(intent: Intent, items: Ints, shares: Floats, out: Floats) -> None:
    """out (factors,) = Σ shares[i] · contexts[items[i]]; fills `shares` too."""
    _context_shares(items, shares)
    _weighted_sum(out, intent.contexts, items, shares)


@step
def intent_logit(intent: Intent, vector: Floats, item: int) -> float:
    """Return log P(item is next | the intent `vector`), up to a constant."""
    return dot(vector, intent.targets[item]) + intent.biases[item]  # type: ignore[no-any-return]


@step
def strength_of(feedback: Feedback, type_key: int, role: int, value: float) -> float:
    """Return an event's weight by its type or, for explicit feedback, its standardised rating or NaN."""
    if len(feedback.rating_scale):
        if not np.isfinite(value):
            return np.nan
        deviations = float((value - feedback.rating_scale[0]) / feedback.rating_scale[1])
        return min(max(deviations, -MAX_RATING_DEVIATIONS), MAX_RATING_DEVIATIONS)
    return weight_of(feedback, type_key, role)


@kernel
def fold_in_taste(taste: Taste, items: Ints, strengths: Floats, mean: Floats, out: Floats) -> None:
    """out (factors,) = mean · projection, where mean = Σ s[i] · taste.items[items[i]].

    s is `strengths`, rescaled in place so that Σ |s| = 1 over known items. NaN counts as 0.
    """
    total = 0.0
    for i in range(len(items)):
        if items[i] < 0 or np.isnan(strengths[i]):
            strengths[i] = 0
        total += abs(strengths[i])
    for i in range(len(items) if total else 0):
        strengths[i] /= total
    _weighted_sum(mean, taste.items, items, strengths)
    product(out, mean, taste.projection)
