"""Trains short-term intent: factors that predict the next item from the window, by SGD on a sampled softmax.

Negatives are drawn with probability Q, and an item's bias is fixed at log Q. The log-Q correction then
cancels the bias, so training sees plain dot products.

Each mini-batch first computes all its gradients from unchanged factors, and then applies them item by item.
"""

from typing import NamedTuple

import numpy as np

from inference.model.factors import CONTEXT_EVENTS, Intent, fold_in_intent
from offline_training.data.dataset import Dataset
from offline_training.pool import Share, TrainingPool, owns
from offline_training.settings import TrainingSettings
from offline_training.warm_start import COLD, WarmStart
from streams.jit.aligned import aligned_zeros
from streams.jit.kernels import Bytes, Floats, Ints, kernel, vector_kernel
from streams.jit.prefetch import prefetch
from streams.jit.vectors import add_scaled, copy, dot, product, softmax

NEGATIVES = 32
GROUP = 16  # examples that share their negatives, which saves most reads and writes of factors
MAX_GROUPS = 256  # in a mini-batch
MIN_STEPS = 200  # in an epoch, if the log has that many groups
FLATTENING = 0.5  # Q ∝ count ^ this
LEARNING_RATE = 0.8
L2 = 0.01
AHEAD = 3  # how many examples ahead to prefetch
PREVIOUS_WEIGHT = 0.4  # in a warm start; at 1, successive versions would add up to one long, overfitted run


class IntentBatch(NamedTuple):
    """Example e is the window that ends at event `ends[e]`, and the item of the event after it."""

    items: Ints  # (events,)
    window_events: Bytes  # (events,)
    ends: Ints  # (examples,)
    negatives: Ints  # (groups, NEGATIVES)


class Gradients(NamedTuple):
    """The gradients of a mini-batch's log-likelihood, and the arrays used to compute them."""

    intents: Floats  # h (examples, factors)
    shares: Floats  # (examples, CONTEXT_EVENTS): each window item's weight in h
    errors: Floats  # (groups, GROUP, 1 + NEGATIVES): label − probability, the next item's first
    by_intent: Floats  # (examples, factors)
    by_negative: Floats  # (groups, NEGATIVES, factors)
    drawn: Floats  # (groups, NEGATIVES, factors): a contiguous copy of the negatives' targets
    losses: Floats  # (examples,)


def new_gradients(groups: int, factors: int) -> Gradients:
    examples, negatives = groups * GROUP, (groups, NEGATIVES, factors)
    shapes = (
        (examples, factors),
        (examples, CONTEXT_EVENTS),
        (groups, GROUP, 1 + NEGATIVES),
        (examples, factors),
        negatives,
        negatives,
        (examples,),
    )
    return Gradients(*(aligned_zeros(shape) for shape in shapes))


def fit_intent(
    dataset: Dataset,
    settings: TrainingSettings,
    rng: np.random.Generator,
    pool: TrainingPool,
    start: WarmStart = COLD,
) -> tuple[Intent, list[float]]:
    """Return the factors, and each epoch's mean loss."""
    items, factors = dataset.items, settings.intent_factors
    copies = np.ceil(dataset.item_counts**FLATTENING).astype(np.int64)
    sampling_table = np.repeat(np.arange(len(copies), dtype=np.int32), copies)
    contexts, targets = aligned_zeros((len(copies), factors)), aligned_zeros((len(copies), factors))
    targets[:] = contexts[:] = rng.standard_normal(contexts.shape, np.float32) / factors**0.5
    intent = Intent(contexts, targets, np.log(copies / len(sampling_table)).astype(np.float32))
    epochs = settings.mf_epochs
    if start.intent:
        start.blend(intent.contexts, start.intent.contexts, PREVIOUS_WEIGHT)
        start.blend(intent.targets, start.intent.targets, PREVIOUS_WEIGHT)
        epochs = start.rounds(epochs)

    # A list never holds the event's own item, so a repeat is not a training example.
    ends = np.flatnonzero(dataset.moves[1:]).astype(np.int32)
    groups = min(max(len(ends) // (GROUP * MIN_STEPS), 1), MAX_GROUPS)
    gradients, squared_gradients = new_gradients(groups, factors), np.ones((2, len(copies)), np.float32)
    curve = []
    for _ in pool.rounds("Short-term intent (SGD)", epochs):
        rng.shuffle(ends)
        loss = 0.0
        for at in range(0, len(ends), groups * GROUP):
            negatives = sampling_table[rng.integers(len(sampling_table), size=(groups, NEGATIVES))]
            batch = IntentBatch(items, dataset.window_events, ends[at : at + groups * GROUP], negatives)
            pool.run(find_gradients, intent, batch, gradients)
            pool.run(_apply_gradients, intent, squared_gradients, batch, gradients)
            loss += float(gradients.losses[: len(batch.ends)].sum())
        curve.append(loss / max(len(ends), 1))
    return intent, curve


@kernel
def _window(batch: IntentBatch, example: int) -> slice:
    end = batch.ends[example] + 1
    return slice(end - batch.window_events[end - 1], end)


@kernel
def _prefetch_ahead(intent: Intent, batch: IntentBatch, example: int) -> None:
    """Prefetch the factors of the example AHEAD places on, and the events of the one twice as far."""
    last = len(batch.ends) - 1
    prefetch(batch.items, batch.ends[min(example + 2 * AHEAD, last)])
    prefetch(batch.window_events, batch.ends[min(example + 2 * AHEAD, last)])
    window = _window(batch, min(example + AHEAD, last))
    for item in batch.items[window]:
        prefetch(intent.contexts, item)
    prefetch(intent.targets, batch.items[window.stop])


@kernel
def _example_gradients(intent: Intent, batch: IntentBatch, example: int, out: Gradients) -> None:
    """Compute one example's loss and gradients.

    p = softmax(h · targets) over the next item and the negatives. A negative that equals the next item or the
    window's last item is left out.
    """
    group, end = example // GROUP, batch.ends[example]
    last, following = batch.items[end], batch.items[end + 1]
    h, errors, drawn = out.intents[example], out.errors[group, example % GROUP], out.drawn[group]
    fold_in_intent(intent, batch.items[_window(batch, example)], out.shares[example], h)
    errors[0] = dot(h, intent.targets[following])
    for n in range(NEGATIVES):
        item = batch.negatives[group, n]
        errors[1 + n] = dot(h, drawn[n]) if item != following and item != last else -np.inf
    softmax(errors)
    out.losses[example] = -np.log(max(errors[0], 1e-30))
    for n in range(len(errors)):
        errors[n] = (n == 0) - errors[n]
    product(out.by_intent[example], errors[1:], drawn)
    add_scaled(out.by_intent[example], errors[0], intent.targets[following])


@kernel
def find_gradients(intent: Intent, batch: IntentBatch, out: Gradients, share: Share) -> None:
    groups = (len(batch.ends) + GROUP - 1) // GROUP
    for group in range(groups * share.part // share.parts, groups * (share.part + 1) // share.parts):
        first, last = group * GROUP, min((group + 1) * GROUP, len(batch.ends))
        for n in range(NEGATIVES):
            copy(out.drawn[group, n], intent.targets[batch.negatives[group, n]])
        for example in range(first, last):
            _prefetch_ahead(intent, batch, example)
            _example_gradients(intent, batch, example, out)
        for n in range(NEGATIVES):
            errors = out.errors[group, : last - first, 1 + n]
            product(out.by_negative[group, n], errors, out.intents[first:last])


@vector_kernel
def _step(vectors: Floats, squared_gradients: Floats, item: int, size: float, direction: Floats) -> None:
    """Take an AdaGrad step: v += rate · (g − L2 · v), for g = size · direction.

    Each item has its own rate, LEARNING_RATE / √(1 + Σ |g|²).
    """
    squared_gradients[item] += size * size * dot(direction, direction)
    rate = np.float32(LEARNING_RATE) / np.sqrt(squared_gradients[item])
    vector, kept, step = vectors[item], np.float32(1 - rate * L2), np.float32(rate * size)
    for f in range(len(vector)):
        vector[f] = kept * vector[f] + step * direction[f]


@kernel
def _apply_gradients(
    intent: Intent, squared_gradients: Floats, batch: IntentBatch, found: Gradients, share: Share
) -> None:
    for example in range(len(batch.ends)):
        group, member = divmod(example, GROUP)
        for i, item in enumerate(batch.items[_window(batch, example)]):
            if owns(share, item):
                _step(
                    intent.contexts,
                    squared_gradients[0],
                    item,
                    found.shares[example, i],
                    found.by_intent[example],
                )
        item = batch.items[batch.ends[example] + 1]
        if owns(share, item):
            _step(
                intent.targets,
                squared_gradients[1],
                item,
                found.errors[group, member, 0],
                found.intents[example],
            )
        for n in range(NEGATIVES if member == 0 else 0):
            item = batch.negatives[group, n]
            if owns(share, item):
                _step(intent.targets, squared_gradients[1], item, 1.0, found.by_negative[group, n])
