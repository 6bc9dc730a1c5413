"""Trains the HMM by Baum-Welch, and chooses its number of states.

Memory holds only the sufficient statistics, and the posteriors of one chunk of prefix trees.
"""

from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans

from inference.model.hmm import Hmm
from offline_training.data.dataset import Dataset
from offline_training.hmm.forward_backward import Expected, expect, forward, log_likelihood_of
from offline_training.hmm.prefix_trees import Sequences, Tree, select, sequences_of, trees_of
from offline_training.pool import Share, TrainingPool, owns
from offline_training.settings import TrainingSettings
from offline_training.warm_start import COLD, WarmStart
from streams.jit.kernels import Doubles, Floats, Ints, Longs, vector_kernel

SMOOTHING = 0.01  # a Dirichlet prior added to every count, so that an unused state keeps valid rows
MIN_GAIN = 1e-4  # stop when a round improves the log-likelihood by less than this share
STAY = 0.97  # the starting HMM's extra probability of staying in a state
CLUSTERED_ITEMS = 20_000  # k-means is fitted to this many of the most frequent items
FEW_STATES = 8  # with this few, one bad start spoils the whole model, and a fit is cheap
STARTS = 5  # starts tried when there are at most FEW_STATES states
PREVIOUS_WEIGHT = 0.2  # the previous HMM's weight in a start; with much more, states stick to stale items

CHUNK_TREES = 16

STATE_CHOICES = (8, 16, 32, 64, 128)
TRIAL_EVENTS = 400_000  # the number of states is chosen on a sample of about this many events
TRIAL_ROUNDS = 4
HELD_OUT = 0.2  # share of the sample's sessions
CLEAR_GAIN = 0.02  # in log-likelihood per event: twice the states must make an event 2% likelier


def choose_states(
    dataset: Dataset,
    vectors: Floats,
    settings: TrainingSettings,
    rng: np.random.Generator,
    pool: TrainingPool,
) -> int:
    """Return `hmm_states` if it is set. Else double the states while held-out likelihood clearly rises."""
    if settings.hmm_states is not None:
        return settings.hmm_states
    sessions = sequences_of(dataset, settings.hmm_sequence_events)
    draws = rng.random(len(sessions.bounds) - 1) * max(len(sessions.items) / TRIAL_EVENTS, 1)
    fitting, held_out = (
        select(sessions, (draws >= HELD_OUT) & (draws < 1)),
        select(sessions, draws < HELD_OUT),
    )
    # Ignore items that are only in the held-out part: their emissions are pure smoothing, which favours
    # more states.
    counts = np.bincount(fitting.items[fitting.items >= 0], minlength=len(vectors))
    known = np.flatnonzero(counts)
    numbers = np.full(len(vectors) + 1, -1, np.int32)
    numbers[known] = np.arange(len(known))
    fit_trees, test_trees = (
        trees_of(Sequences(numbers[items], bounds)) for items, bounds in (fitting, held_out)
    )
    chosen, best = STATE_CHOICES[0], -np.inf
    if not any((tree.items >= 0).any() for tree in test_trees):
        return chosen
    for trial in pool.rounds("Number of interests", len(STATE_CHOICES)):
        hmm = _starting_hmm(vectors[known], counts[known], STATE_CHOICES[trial], rng)
        for _ in range(TRIAL_ROUNDS):
            hmm = reestimate(hmm, fit_trees, pool)[0]
        if (score := _mean_log_likelihood(hmm, test_trees)) < best + CLEAR_GAIN:
            break
        chosen, best = STATE_CHOICES[trial], score
    return chosen


def _mean_log_likelihood(hmm: Hmm, trees: list[Tree]) -> float:
    """Return the log-likelihood per event, counting only events on known items."""
    total = sum(log_likelihood_of(tree, forward(hmm, tree)) for tree in trees)
    return total / sum(float(tree.visits[tree.items >= 0].sum()) for tree in trees)


def fit_hmm(
    dataset: Dataset,
    vectors: Floats,
    settings: TrainingSettings,
    rng: np.random.Generator,
    pool: TrainingPool,
    start: WarmStart = COLD,
) -> tuple[Hmm, list[float]]:
    """Return the fitted HMM, and its log-likelihood per event before each round.

    It starts from clusters of the items' `vectors`, mixed with the previous HMM if there is one. With few
    states, several starts are tried and the best fit is kept.
    """
    if start.hmm:
        states, rounds = len(start.hmm.initial), start.rounds(settings.hmm_rounds)
    else:
        states, rounds = choose_states(dataset, vectors, settings, rng, pool), settings.hmm_rounds
    trees = trees_of(sequences_of(dataset, settings.hmm_sequence_events))

    def guess() -> Hmm:
        return _with_previous(_starting_hmm(vectors, dataset.item_counts, states, rng), start)

    fits = (improve(guess(), trees, rounds, pool) for _ in range(STARTS if states <= FEW_STATES else 1))
    return max(fits, key=lambda fit: fit[1][-1])


def _starting_hmm(vectors: Floats, counts: Longs, states: int, rng: np.random.Generator) -> Hmm:
    """Return an HMM with one state per k-means cluster of `vectors` (items, factors).

    The items must be sorted from the most frequent.
    """
    directions = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    clustered = directions[:CLUSTERED_ITEMS]
    states = min(states, len(np.unique(clustered.round(3), axis=0)))
    clusters = KMeans(states, n_init=1, max_iter=30, random_state=int(rng.integers(2**31)))
    clusters.fit(clustered, sample_weight=counts[:CLUSTERED_ITEMS])
    # About half of an item's weight goes to the other states: from hard clusters, interests never overlap.
    emissions = np.full((len(counts), states), 1 / states)
    emissions[np.arange(len(counts)), clusters.predict(directions)] = 1
    emissions *= counts[:, None]
    transitions = STAY * np.eye(states) + (1 - STAY) / states
    return Hmm(_normalised(emissions.sum(axis=0), 0), _normalised(transitions, 1), _normalised(emissions, 0))


def _with_previous(guess: Hmm, start: WarmStart) -> Hmm:
    """Match each cluster to the previous state that it overlaps most, and mix that state into it."""
    previous = start.hmm
    if previous is None or len(previous.initial) != len(guess.initial):
        return guess
    joint = guess.emissions * guess.initial
    frequencies = joint.sum(axis=1, keepdims=True)
    previous_item_states = previous.emissions / previous.emissions.sum(axis=1, keepdims=True)
    known = start.numbers >= 0
    _, order = linear_sum_assignment(
        previous_item_states[start.numbers[known]].T @ joint[known], maximize=True
    )
    item_states = joint.take(order, axis=1) / frequencies
    start.blend(item_states, previous_item_states, PREVIOUS_WEIGHT)
    initial = PREVIOUS_WEIGHT * previous.initial + (1 - PREVIOUS_WEIGHT) * guess.initial[order]
    transitions = PREVIOUS_WEIGHT * previous.transitions + (1 - PREVIOUS_WEIGHT) * guess.transitions
    return Hmm(
        _normalised(initial, 0), _normalised(transitions, 1), _normalised(item_states * frequencies, 0)
    )


def improve(hmm: Hmm, trees: list[Tree], rounds: int, pool: TrainingPool) -> tuple[Hmm, list[float]]:
    """Re-estimate until the gain is small. Also return the log-likelihood per event before each round."""
    curve: list[float] = []
    events = sum(float(tree.visits.sum()) for tree in trees)
    for _ in pool.rounds("Interests (Baum-Welch)", rounds):
        hmm, log_likelihood = reestimate(hmm, trees, pool)
        curve.append(log_likelihood / events)
        if len(curve) > 1 and curve[-1] - curve[-2] <= MIN_GAIN * abs(curve[-1]):
            break
    return hmm, curve


def reestimate(hmm: Hmm, trees: list[Tree], pool: TrainingPool) -> tuple[Hmm, float]:
    """Run one round. Return the new model, and the log-likelihood of the old."""
    passes = partial(expect, hmm, np.ascontiguousarray(hmm.transitions.T))
    initial, pairs, emissions = (np.zeros(array.shape) for array in hmm)
    log_likelihood = 0.0
    for at in range(0, len(trees), CHUNK_TREES):
        chunk = pool.map(passes, trees[at : at + CHUNK_TREES])
        pool.run(_count_emissions, chunk, emissions)
        for expected in chunk:
            initial += expected.initial
            pairs += expected.pairs
            log_likelihood += expected.log_likelihood
    transitions = pairs * hmm.transitions
    for counts in (initial, transitions, emissions):
        counts += SMOOTHING
    return Hmm(
        _normalised(initial, 0), _normalised(transitions, 1), _normalised(emissions, 0)
    ), log_likelihood


def _normalised(counts: Doubles, axis: int) -> Floats:
    """Normalise `counts` to sum to 1 along `axis`."""
    normalised: Floats = np.divide(
        counts, counts.sum(axis, keepdims=True), out=np.empty(counts.shape, np.float32)
    )
    return normalised


def _count_emissions(chunk: list[Expected], counts: Doubles, share: Share) -> None:
    for expected in chunk:
        _add_rows(counts, expected.items, expected.posteriors, share)


@vector_kernel
def _add_rows(counts: Doubles, items: Ints, posteriors: Floats, share: Share) -> None:
    for t in range(len(items)):
        if owns(share, items[t]):
            row, posterior = counts[items[t]], posteriors[t]
            for state in range(len(row)):
                row[state] += posterior[state]
