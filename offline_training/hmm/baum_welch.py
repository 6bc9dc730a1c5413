"""Baum-Welch over many sequences. Beside the sufficient statistics, it holds one chunk's posteriors."""

from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans

from inference.model.hmm import Hmm
from offline_training.data.dataset import Dataset
from offline_training.hmm.forward_backward import Expected, expect, forward, log_likelihood_of
from offline_training.hmm.prefix_trees import Sequences, Tree, select, sessions_of, trees_of
from offline_training.pool import Share, TrainingPool, owns
from offline_training.settings import TrainingSettings
from offline_training.warm_start import COLD, WarmStart
from streams.jit.kernels import Doubles, Floats, Ints, Longs, vector_kernel

SMOOTHING = 0.01  # Dirichlet: added to every count, so that a state out of use keeps valid rows
MIN_GAIN = 1e-4  # of the log-likelihood, as a share of it
STAY = 0.97  # the start's extra probability of keeping an interest
CLUSTERED_ITEMS = 20_000  # the most frequent place the centres
FEW_STATES = 8  # with so few, one bad start spoils the whole model, and a fit is cheap
STARTS = 5  # tried for few states
KEPT = 0.2  # of the previous model in a start; with much more, states stay with items that have gone stale

CHUNK_TREES = 16

STATE_CHOICES = (8, 16, 32, 64, 128)
TRIAL_EVENTS = 400_000  # about so many at most take part in the choice
TRIAL_ROUNDS = 4
HELD_OUT = 0.2  # of those sessions
CLEAR_GAIN = 0.02  # in log-likelihood per event: twice the states must make an event 2% likelier


def choose_states(
    dataset: Dataset,
    vectors: Floats,
    settings: TrainingSettings,
    rng: np.random.Generator,
    pool: TrainingPool,
) -> int:
    """Return `hmm_states` if it is set. Else double the states while held-out sessions clearly gain."""
    if settings.hmm_states is not None:
        return settings.hmm_states
    sessions = sessions_of(dataset, settings.hmm_sequence_events)
    lots = rng.random(len(sessions.bounds) - 1) * max(len(sessions.items) / TRIAL_EVENTS, 1)
    taught, held_out = select(sessions, (lots >= HELD_OUT) & (lots < 1)), select(sessions, lots < HELD_OUT)
    # An item that was not taught has only the smoothing for its emissions, which favours more states.
    counts = np.bincount(taught.items[taught.items >= 0], minlength=len(vectors))
    known = np.flatnonzero(counts)
    numbers = np.full(len(vectors) + 1, -1, np.int32)
    numbers[known] = np.arange(len(known))
    updates, tests = (trees_of(Sequences(numbers[items], bounds)) for items, bounds in (taught, held_out))
    chosen, best = STATE_CHOICES[0], -np.inf
    if not any((tree.items >= 0).any() for tree in tests):
        return chosen
    for trial in pool.rounds("Number of interests", len(STATE_CHOICES)):
        hmm = _starting_hmm(vectors[known], counts[known], STATE_CHOICES[trial], rng)
        for _ in range(TRIAL_ROUNDS):
            hmm = reestimate(hmm, updates, pool)[0]
        if (score := _mean_log_likelihood(hmm, tests)) < best + CLEAR_GAIN:
            break
        chosen, best = STATE_CHOICES[trial], score
    return chosen


def _mean_log_likelihood(hmm: Hmm, trees: list[Tree]) -> float:
    """Per event on a known item."""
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
    """Start from clusters of the items' `vectors` and any previous HMM. Return the best of `improve`."""
    if start.hmm:
        states, rounds = len(start.hmm.initial), start.rounds(settings.hmm_rounds)
    else:
        states, rounds = choose_states(dataset, vectors, settings, rng, pool), settings.hmm_rounds
    trees = trees_of(sessions_of(dataset, settings.hmm_sequence_events))

    def guess() -> Hmm:
        return _with_previous(_starting_hmm(vectors, dataset.item_counts, states, rng), start)

    fits = (improve(guess(), trees, rounds, pool) for _ in range(STARTS if states <= FEW_STATES else 1))
    return max(fits, key=lambda fit: fit[1][-1])


def _starting_hmm(vectors: Floats, counts: Longs, states: int, rng: np.random.Generator) -> Hmm:
    """Give each state a cluster of the items' `vectors` (items, factors), most frequent item first."""
    directions = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    placed = directions[:CLUSTERED_ITEMS]
    states = min(states, len(np.unique(placed.round(3), axis=0)))
    clusters = KMeans(states, n_init=1, max_iter=30, random_state=int(rng.integers(2**31)))
    clusters.fit(placed, sample_weight=counts[:CLUSTERED_ITEMS])
    # About half of an item's weight goes to the other states: from hard clusters, interests never overlap.
    emissions = np.full((len(counts), states), 1 / states)
    emissions[np.arange(len(counts)), clusters.predict(directions)] = 1
    emissions *= counts[:, None]
    transitions = STAY * np.eye(states) + (1 - STAY) / states
    return Hmm(_shares(emissions.sum(axis=0), 0), _shares(transitions, 1), _shares(emissions, 0))


def _with_previous(guess: Hmm, start: WarmStart) -> Hmm:
    """Number the clusters after the previous states that they overlap most, and mix those states in."""
    previous = start.hmm
    if previous is None or len(previous.initial) != len(guess.initial):
        return guess
    joint = guess.emissions * guess.initial
    frequencies = joint.sum(axis=1, keepdims=True)
    previous_homes = previous.emissions / previous.emissions.sum(axis=1, keepdims=True)
    known = start.numbers >= 0
    _, order = linear_sum_assignment(previous_homes[start.numbers[known]].T @ joint[known], maximize=True)
    homes = joint.take(order, axis=1) / frequencies
    start.blend(homes, previous_homes, KEPT)
    initial = KEPT * previous.initial + (1 - KEPT) * guess.initial[order]
    transitions = KEPT * previous.transitions + (1 - KEPT) * guess.transitions
    return Hmm(_shares(initial, 0), _shares(transitions, 1), _shares(homes * frequencies, 0))


def improve(hmm: Hmm, trees: list[Tree], rounds: int, pool: TrainingPool) -> tuple[Hmm, list[float]]:
    """Improve `hmm` until the gain is small. Also return the log-likelihood per event before each round."""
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
    return Hmm(_shares(initial, 0), _shares(transitions, 1), _shares(emissions, 0)), log_likelihood


def _shares(counts: Doubles, axis: int) -> Floats:
    shares: Floats = np.divide(
        counts, counts.sum(axis, keepdims=True), out=np.empty(counts.shape, np.float32)
    )
    return shares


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
