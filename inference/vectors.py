"""The linear algebra of short vectors, where a call into BLAS would cost more than the work."""

import numpy as np

from streams.kernels import Floats, Ints, vector_kernel


@vector_kernel
def dot(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total  # type: ignore[return-value]


@vector_kernel
def add_scaled(out: Floats, factor: float, vector: Floats) -> None:
    """out += factor · vector."""
    single = np.float32(factor)
    for i in range(len(out)):
        out[i] += single * vector[i]


@vector_kernel
def normalise(vector: Floats) -> float:
    """Divide `vector` by its sum, and return that sum."""
    total = np.float32(0)
    for i in range(len(vector)):
        total += vector[i]
    inverse = np.float32(1) / total
    for i in range(len(vector)):
        vector[i] *= inverse
    return total  # type: ignore[return-value]


@vector_kernel
def softmax(logits: Floats) -> None:
    """Replace `logits`, of which one at least is finite, by probabilities ∝ exp(logits)."""
    top = logits[0]
    for i in range(len(logits)):
        top = max(top, logits[i])
    for i in range(len(logits)):
        logits[i] = np.exp(logits[i] - top)
    normalise(logits)


@vector_kernel
def product(out: Floats, vector: Floats, matrix: Floats) -> None:
    """out (m,) = vector (n,) · matrix (n, m). Four rows at a time, to save loads and stores of `out`."""
    out[:] = 0
    whole = len(vector) - len(vector) % 4
    for i in range(0, whole, 4):
        a, b, c, d = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        p, q, r, s = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
        for j in range(len(out)):
            out[j] += a * p[j] + b * q[j] + c * r[j] + d * s[j]
    for i in range(whole, len(vector)):
        add_scaled(out, vector[i], matrix[i])


@vector_kernel
def copy(out: Floats, vector: Floats) -> None:
    """out = vector. Slice assignment would allocate, in case the two overlap."""
    for i in range(len(out)):
        out[i] = vector[i]


@vector_kernel
def select_best(scores: Floats, places: Ints) -> int:
    """Fill `places` with those of the highest `scores`, best first and ties in order; return how many."""
    size = 0
    for place in range(len(scores)):
        score = scores[place]
        if size < len(places):
            size += 1
        elif score <= scores[places[size - 1]]:
            continue
        at = size - 1
        while at > 0 and scores[places[at - 1]] < score:
            places[at] = places[at - 1]
            at -= 1
        places[at] = place
    return size
