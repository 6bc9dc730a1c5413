"""Fits the ranker's network by Adam on a listwise softmax loss, starting from the fixed weights."""

from typing import NamedTuple

import numpy as np

from inference.model.mlp import HIDDEN, Mlp, forward, padded
from inference.ranking.examples import Examples
from inference.shortlist.places import PLACES
from offline_training.pool import TrainingPool
from offline_training.ranker.examples import is_held_out
from streams.jit.kernels import REORDERED, Floats, Longs, compiled
from streams.jit.vectors import add_scaled, dot, softmax

MIN_EXAMPLES = 200  # with fewer, the fixed weights are kept
STEPS = 1500
STEP_LISTS = 128
MAX_EPOCHS = 40
CHECKS = 15  # times that the held-out loss is measured
LEARNING_RATE = 0.02
L2 = 8.0  # penalises each weight's distance from its fixed value, relative to the summed loss
_PIECES = 2  # per mini-batch; fixed, so that sums do not depend on the number of threads


class _Weights(NamedTuple):
    """A network whose arrays are views of one vector."""

    vector: Floats
    network: Mlp


def _flat(network: Mlp) -> _Weights:
    """Return a copy of `network` that is backed by one vector."""
    arrays = network[:-1]
    vector = np.concatenate([array.ravel() for array in arrays])
    parts = np.split(vector, np.cumsum([array.size for array in arrays])[:-1])
    views = [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]
    return _Weights(vector, Mlp(*views, network.features))  # type: ignore[call-arg]


def fit_mlp(
    fixed: Mlp, examples: Examples, rng: np.random.Generator, pool: TrainingPool
) -> tuple[Mlp, list[float]]:
    """Return the network that did best on the held-out visitors, and their loss at each check."""
    held_out_mask = is_held_out(examples.users[: examples.total[0]])
    fitting, held_out = np.flatnonzero(~held_out_mask), np.flatnonzero(held_out_mask)
    if len(fitting) < MIN_EXAMPLES or not len(held_out):
        return fixed, []
    prior, weights = _flat(fixed), _flat(fixed)
    weights.network.hidden[:] = rng.normal(0, len(fixed.linear) ** -0.5, fixed.hidden.shape)
    weights.network.context[:] = rng.normal(0, 0.1, fixed.context.shape)

    def gradient(lists: Longs) -> tuple[Floats, float]:
        found = _flat(fixed)
        found.vector[:] = 0
        return found.vector, add_gradients(weights.network, examples, lists, found.network)

    def mean(lists: Longs) -> tuple[Floats, float]:
        vectors, losses = zip(*pool.map(gradient, np.array_split(lists, _PIECES)), strict=True)
        return np.sum(vectors, axis=0) / len(lists), sum(losses) / len(lists)

    steps = max(min(STEPS, MAX_EPOCHS * len(fitting) // STEP_LISTS) // CHECKS, 1)
    best, curve = fixed, [mean(held_out)[1]]
    momentum, mean_square = np.zeros((2, len(weights.vector)))
    for check in pool.rounds("Ranker", CHECKS):
        for step in range(check * steps + 1, (check + 1) * steps + 1):
            slope = mean(rng.choice(fitting, STEP_LISTS))[0] + L2 / len(fitting) * (
                weights.vector - prior.vector
            )
            momentum += 0.1 * (slope - momentum)
            mean_square += 0.01 * (slope**2 - mean_square)
            rate = (
                LEARNING_RATE
                * (1 - (step - 1) / (steps * CHECKS))
                * (1 - 0.99**step) ** 0.5
                / (1 - 0.9**step)
            )
            weights.vector[:] -= rate * momentum / (np.sqrt(mean_square) + 1e-8)
        curve.append(mean(held_out)[1])
        if curve[-1] < curve[0] and curve[-1] <= min(curve) + 0.01:  # within noise, later is better
            best = _flat(weights.network).network
    return best, curve


@compiled(fastmath=REORDERED)
def add_gradients(network: Mlp, examples: Examples, lists: Longs, out: Mlp) -> float:
    """Add the gradients of −log softmax(logits)[target] over `lists` to `out`, and return the summed loss."""
    units, loss = np.empty((HIDDEN, PLACES), np.float32), 0.0
    all_errors, back = np.empty(PLACES, np.float32), np.empty(PLACES, np.float32)
    for number in lists:
        size, context = examples.sizes[number], examples.context_inputs[number]
        inputs = examples.inputs[examples.starts[number] : examples.starts[number + 1]].reshape(
            len(network.linear), -1
        )
        forward(network, inputs, context, units, all_errors, size)
        errors = all_errors[:size]
        softmax(errors)
        loss -= np.log(errors[examples.targets[number]] + 1e-12)
        errors[examples.targets[number]] -= 1
        errors = all_errors[: padded(size)]
        errors[size:] = 0
        for feature in range(len(network.linear)):
            out.linear[feature] += dot(errors, inputs[feature])
        for h in range(HIDDEN):
            out.outputs[h] += dot(errors, units[h])
            total = np.float32(0)
            for place in range(len(errors)):
                back[place] = errors[place] * network.outputs[h] if units[h, place] > 0 else 0
                total += back[place]
            add_scaled(out.context[h], float(total), context)
            for feature in range(len(network.linear)):
                out.hidden[h, feature] += dot(inputs[feature], back)
    return loss
