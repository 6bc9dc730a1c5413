"""The HMM's scaled forward and backward passes over a prefix tree, with one matrix product per level.

The backward pass is linear, so a node's β is the sum of the βs of the sequences that pass through it.
"""

from typing import NamedTuple

import numpy as np

from inference.model.hmm import Hmm, weigh
from offline_training.hmm.prefix_trees import Tree
from streams.jit.kernels import Floats, Ints, compiled, vector_kernel
from streams.jit.vectors import normalise


class Forward(NamedTuple):
    scales: Floats  # (nodes,): P(item | earlier items)
    alphas: Floats  # (stems, states): P(state | items so far); the root's row is working space
    forecasts: Floats  # (stems, states): alphas · A, and π for the root


class _Backward(NamedTuple):
    evidence: Floats  # (stems, states): Σ β ∘ B[item] / scale over the children
    betas: Floats  # (stems, states): evidence · Aᵀ, the β of the sequences that go on; 0 for a leaf
    posteriors: Floats  # (nodes, states)


class Expected(NamedTuple):
    """One tree's contribution to the sufficient statistics."""

    items: Ints  # (nodes,)
    posteriors: Floats  # (nodes, states): Σ P(state | the whole sequence) over the node's sequences
    initial: Floats  # (states,)
    pairs: Floats  # (states, states): alphasᵀ · evidence; times A, the transition counts
    log_likelihood: float


def forward(hmm: Hmm, tree: Tree) -> Forward:
    alphas, forecasts = np.empty((2, tree.levels[-1, 1], len(hmm.initial)), np.float32)
    forecasts[0] = hmm.initial
    out = Forward(np.empty(len(tree.items), np.float32), alphas, forecasts)
    _forward(hmm, tree, out)
    return out


def log_likelihood_of(tree: Tree, found: Forward) -> float:
    return float((tree.visits * np.log(found.scales)).sum(dtype=np.float64))


def expect(hmm: Hmm, reverse: Floats, tree: Tree) -> Expected:
    """Run the E-step on one tree: the forward pass, then the backward pass. `reverse` is Aᵀ."""
    found = forward(hmm, tree)
    evidence, betas = np.zeros((2, *found.alphas.shape), np.float32)
    posteriors = np.empty((len(tree.items), len(hmm.initial)), np.float32)
    _backward(hmm, reverse, tree, found, _Backward(evidence, betas, posteriors))
    pairs = found.alphas[1:].T @ evidence[1:]
    return Expected(tree.items, posteriors, hmm.initial * evidence[0], pairs, log_likelihood_of(tree, found))


@compiled(_nrt=True)  # numba's np.dot needs reference counts
def _level_product(out: Floats, rows: Floats, matrix: Floats, tree: Tree, level: int) -> None:
    """Set `out` = `rows` · `matrix` for the stems of one level."""
    first, last = tree.levels[level, 1], tree.levels[level + 1, 1]
    if first < last:
        np.dot(rows[first:last], matrix, out[first:last])


@vector_kernel
def _forward(hmm: Hmm, tree: Tree, out: Forward) -> None:
    for level in range(len(tree.levels) - 1):
        for node in range(tree.levels[level, 0], tree.levels[level + 1, 0]):
            alpha = out.alphas[tree.stems[node]]
            weigh(hmm, alpha, out.forecasts[tree.parents[node]], tree.items[node])
            out.scales[node] = normalise(alpha)
        _level_product(out.forecasts, out.alphas, hmm.transitions, tree, level)


@vector_kernel
def _backward(hmm: Hmm, reverse: Floats, tree: Tree, found: Forward, out: _Backward) -> None:
    """β = ends + betas; the posterior is the parent's forecast ∘ β ∘ B[item] / scale."""
    for level in range(len(tree.levels) - 2, -1, -1):
        _level_product(out.betas, out.evidence, reverse, tree, level)
        for node in range(tree.levels[level, 0], tree.levels[level + 1, 0]):
            row, beta, parent = out.posteriors[node], out.betas[tree.stems[node]], tree.parents[node]
            ends, inverse = tree.ends[node], np.float32(1) / found.scales[node]
            for state in range(len(row)):
                row[state] = (ends + beta[state]) * inverse
            if tree.items[node] >= 0:
                emission = hmm.emissions[tree.items[node]]
                for state in range(len(row)):
                    row[state] *= emission[state]
            evidence, forecast = out.evidence[parent], found.forecasts[parent]
            for state in range(len(row)):
                evidence[state] += row[state]
                row[state] *= forecast[state]
