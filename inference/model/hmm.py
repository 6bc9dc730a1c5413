"""The hidden Markov model: a state is an interest, and an observation is an item.

An observation below zero is an unknown item or none. It says nothing: every state emits it with weight 1.
"""

from typing import NamedTuple

import numpy as np

from streams.jit.kernels import Floats, Ints, vector_kernel
from streams.jit.vectors import normalise, product


class Hmm(NamedTuple):
    """Every probability is above zero."""

    initial: Floats  # π (states,)
    transitions: Floats  # A (states, states), from row to column
    emissions: Floats  # B (items, states); each column sums to 1


@vector_kernel
def weigh(hmm: Hmm, out: Floats, weights: Floats, item: int) -> None:
    """out (states,) = weights ∘ B[item]."""
    for state in range(len(out)):
        out[state] = weights[state] * hmm.emissions[item, state] if item >= 0 else weights[state]


@vector_kernel
def observe(hmm: Hmm, forecast: Floats, belief: Floats, item: int) -> float:
    """Take one forward step, and return P(item | earlier items). A session's first `forecast` is π.

    belief (states,) ∝ forecast ∘ B[item]; then forecast (states,) = belief · A.
    """
    weigh(hmm, belief, forecast, item)
    likelihood = normalise(belief)
    product(forecast, belief, hmm.transitions)
    return likelihood


@vector_kernel
def viterbi(hmm: Hmm, log_transitions: Floats, items: Ints, best: Floats, path: Ints) -> None:
    """Fill `path` (steps,) with the likeliest states behind `items` (steps,).

    best[t, j] = max over i of (best[t − 1, i] + log A[i, j]) + log B[items[t], j], in `best` (steps, states).
    """
    states, last = len(hmm.initial), len(items) - 1
    for t in range(last + 1):
        for j in range(states):
            best[t, j] = -np.inf if t else np.log(hmm.initial[j])
        for i in range(states if t else 0):
            before = best[t - 1, i]
            for j in range(states):
                best[t, j] = max(best[t, j], before + log_transitions[i, j])
        for j in range(states if items[t] >= 0 else 0):
            best[t, j] += np.log(hmm.emissions[items[t], j])
    for t in range(last, -1, -1):
        top = -np.inf
        for i in range(states):
            score = best[t, i] if t == last else best[t, i] + log_transitions[i, path[t + 1]]
            if score > top:
                top, path[t] = score, i
