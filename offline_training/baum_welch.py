"""Baum-Welch over many sequences. Beside the sufficient statistics, it holds one chunk's posteriors."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans

from inference.hmm import Hmm, observe, weigh
from inference.vectors import copy, product
from offline_training.crew import Crew, Share, owns
from offline_training.dataset import Dataset
from offline_training.settings import TrainingSettings
from streams.kernels import Doubles, Floats, Ints, Longs, vector_kernel

SMOOTHING = 0.01  # Dirichlet: added to every count, so that a state out of use keeps valid rows
MIN_GAIN = 1e-4  # of the log-likelihood, as a share of it
STAY = 0.97  # the start's extra probability of keeping an interest
CLUSTERED_ITEMS = 20_000  # the most frequent place the centres
FEW_STATES = 8  # with so few, one bad start spoils the whole model, and a fit is cheap
STARTS = 5  # tried for few states

PIECE_EVENTS = 2048
CHUNK_PIECES = 32


class Sequences(NamedTuple):
    """Sequence s is `items[bounds[s]:bounds[s + 1]]`, and none is empty."""

    items: Ints
    bounds: Longs


class _Expected(NamedTuple):
    """What one piece of the sequences adds to the statistics."""

    items: Ints  # (events,)
    posteriors: Floats  # (events, states): P(state | the whole sequence)
    initial: Floats  # (states,)
    pairs: Floats  # (states, states): Σ alphas[t]ᵀ evidence[t + 1]; times A, the transition counts
    log_likelihood: float


class Passes(NamedTuple):
    """The forward and backward passes over some events."""

    forecast: Floats  # (states,), working space
    scales: Floats  # (events,): P(item | earlier items)
    alphas: Floats  # (events, states); each row sums to 1
    betas: Floats  # (events, states), scaled so that alphas ∘ betas are the posteriors
    evidence: Floats  # (events, states): betas ∘ B[item] / scales, and zero where a sequence starts


def sessions_of(dataset: Dataset, longest: int) -> Sequences:
    """Keep the last `longest` events of each session."""
    sizes = np.diff(np.flatnonzero(dataset.opens_session), append=len(dataset.items))
    kept = np.minimum(sizes, longest)
    keep = np.repeat(np.tile([False, True], len(sizes)), np.column_stack([sizes - kept, kept]).ravel())
    return Sequences(dataset.items[keep], np.concatenate([[0], np.cumsum(kept)]))


def fit_hmm(
    dataset: Dataset, vectors: Floats, settings: TrainingSettings, rng: np.random.Generator, crew: Crew
) -> tuple[Hmm, list[float]]:
    """Start from clusters of the items' `vectors`, and return the best result of `improve`."""
    sequences = sessions_of(dataset, settings.hmm_sequence_events)
    starts = (
        _starting_hmm(vectors, dataset.item_counts, settings.hmm_states, rng)
        for _ in range(STARTS if settings.hmm_states <= FEW_STATES else 1)
    )
    fits = (improve(start, sequences, settings.hmm_rounds, crew) for start in starts)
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


def improve(hmm: Hmm, sequences: Sequences, rounds: int, crew: Crew) -> tuple[Hmm, list[float]]:
    """Improve `hmm` until the gain is small. Also return the log-likelihood per event before each round."""
    curve: list[float] = []
    for _ in crew.rounds("Interests (Baum-Welch)", rounds):
        hmm, log_likelihood = reestimate(hmm, sequences, crew)
        curve.append(log_likelihood / len(sequences.items))
        if len(curve) > 1 and curve[-1] - curve[-2] <= MIN_GAIN * abs(curve[-1]):
            break
    return hmm, curve


def reestimate(hmm: Hmm, sequences: Sequences, crew: Crew) -> tuple[Hmm, float]:
    """Run one round. Return the new model, and the log-likelihood of the old."""
    items, bounds = sequences
    cuts = np.unique(np.searchsorted(bounds, [*range(0, len(items), PIECE_EVENTS), len(items)]))
    pieces = [Sequences(items, bounds[first : last + 1]) for first, last in pairwise(cuts)]
    expect = partial(_expect, hmm, np.ascontiguousarray(hmm.transitions.T))
    initial, pairs, emissions = (np.zeros(array.shape) for array in hmm)
    log_likelihood = 0.0
    for at in range(0, len(pieces), CHUNK_PIECES):
        chunk = crew.map(expect, pieces[at : at + CHUNK_PIECES])
        crew.run(_count_emissions, chunk, emissions)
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


def _expect(hmm: Hmm, reverse: Floats, piece: Sequences) -> _Expected:
    items, bounds = piece.items[piece.bounds[0] : piece.bounds[-1]], piece.bounds - piece.bounds[0]
    passes = forward_backward(hmm, reverse, Sequences(items, bounds))
    pairs = passes.alphas[:-1].T @ passes.evidence[1:]
    posteriors = np.multiply(passes.alphas, passes.betas, out=passes.alphas)
    log_likelihood = float(np.log(passes.scales).sum(dtype=np.float64))
    return _Expected(items, posteriors, posteriors[bounds[:-1]].sum(axis=0), pairs, log_likelihood)


def _count_emissions(chunk: list[_Expected], counts: Doubles, share: Share) -> None:
    for expected in chunk:
        _add_rows(counts, expected.items, expected.posteriors, share)


@vector_kernel
def _add_rows(counts: Doubles, items: Ints, posteriors: Floats, share: Share) -> None:
    for t in range(len(items)):
        if owns(share, items[t]):
            row, posterior = counts[items[t]], posteriors[t]
            for state in range(len(row)):
                row[state] += posterior[state]


def forward_backward(hmm: Hmm, reverse: Floats, sequences: Sequences) -> Passes:
    """Run both passes over each sequence. `reverse` is Aᵀ."""
    events, states = len(sequences.items), len(hmm.initial)
    shapes = (states, events, *[(events, states)] * 3)
    passes = Passes(*(np.empty(shape, np.float32) for shape in shapes))
    _forward(hmm, sequences, passes)
    _backward(hmm, reverse, sequences, passes)
    return passes


@vector_kernel
def _forward(hmm: Hmm, sequences: Sequences, out: Passes) -> None:
    for sequence in range(len(sequences.bounds) - 1):
        copy(out.forecast, hmm.initial)
        for t in range(sequences.bounds[sequence], sequences.bounds[sequence + 1]):
            out.scales[t] = observe(hmm, out.forecast, out.alphas[t], sequences.items[t])


@vector_kernel
def _backward(hmm: Hmm, reverse: Floats, sequences: Sequences, out: Passes) -> None:
    """betas[last] = 1; betas[t − 1] = evidence[t] · Aᵀ."""
    for sequence in range(len(sequences.bounds) - 1):
        first, last = sequences.bounds[sequence], sequences.bounds[sequence + 1] - 1
        out.betas[last] = 1
        out.evidence[first] = 0
        for t in range(last, first, -1):
            evidence, inverse = out.evidence[t], np.float32(1) / out.scales[t]
            weigh(hmm, evidence, out.betas[t], sequences.items[t])
            for state in range(len(evidence)):
                evidence[state] *= inverse
            product(out.betas[t - 1], evidence, reverse)
