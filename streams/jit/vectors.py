"""The linear algebra of short vectors, where a call into BLAS would cost more than the work."""

import numpy as np

from streams.jit.kernels import Floats, Ints, vector_kernel, vector_step
from streams.jit.simd import NARROW, WIDE, dot_blocks, weigh_narrow, weigh_wide


@vector_step
def dot(a: Floats, b: Floats) -> float:
    """Return a · b, over the length of `a`."""
    total = dot_blocks(a, b, len(a) // WIDE)
    for i in range(len(a) - len(a) % WIDE, len(a)):
        total += a[np.uint64(i)] * b[np.uint64(i)]
    return total  # type: ignore[no-any-return]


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


@vector_step
def _exp(number: float) -> float:
    """Return e^number for number <= 0, to six digits, or 0 below e^-80. Unlike np.exp, it vectorises."""
    power = max(np.float32(number), np.float32(-80)) * np.float32(np.log2(np.e))
    whole = np.rint(power)
    x = (power - whole) * np.float32(np.log(2))
    series = np.float32(1 / 24) + x * (np.float32(1 / 120) + x * np.float32(1 / 720))
    series = np.float32(1) + x * (
        np.float32(1) + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * series))
    )
    scale = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return series * scale if number > -80 else np.float32(0)  # type: ignore[return-value]


@vector_kernel
def softmax(logits: Floats) -> None:
    """Replace `logits`, of which one at least is finite, by probabilities ∝ exp(logits)."""
    top = logits[0]
    for i in range(len(logits)):
        top = max(top, logits[i])
    for i in range(len(logits)):
        logits[i] = _exp(logits[i] - top)
    normalise(logits)


@vector_kernel
def product(out: Floats, vector: Floats, matrix: Floats) -> None:
    """out (m,) = vector (n,) · matrix (n, m or more)."""
    wide, whole = len(out) - len(out) % WIDE, len(out) - len(out) % NARROW
    for first in range(0, wide, WIDE):
        weigh_wide(out, vector, matrix, first)
    for first in range(wide, whole, NARROW):
        weigh_narrow(out, vector, matrix, first)
    rest = out[whole:]
    rest[:] = 0
    for i in range(len(vector) if len(rest) else 0):
        add_scaled(rest, vector[i], matrix[i, whole:])


@vector_kernel
def clear_columns(matrix: Floats, count: int) -> None:
    """matrix[:, :count] = 0. Slice assignment would store a float at a time."""
    for row in range(len(matrix)):
        for column in range(count):
            matrix[np.uint64(row), np.uint64(column)] = 0


@vector_kernel
def copy(out: Floats, vector: Floats) -> None:
    """out = vector. Slice assignment would allocate, in case the two overlap."""
    for i in range(len(out)):
        out[i] = vector[i]


@vector_kernel
def select_best(scores: Floats, places: Ints) -> int:
    """Fill `places` with the indices of the top `scores`, best first, ties in order. Return how many."""
    size, least = 0, np.float32(0)
    for place in range(len(scores)):
        score = scores[place]
        if size < len(places):
            size += 1
        elif score <= least:
            continue
        at = size - 1
        while at > 0 and scores[np.uint64(places[np.uint64(at - 1)])] < score:
            places[np.uint64(at)] = places[np.uint64(at - 1)]
            at -= 1
        places[np.uint64(at)] = place
        least = scores[places[size - 1]]
    return size


@vector_step
def rough_log2(number: float) -> float:
    """Return log2 to within 0.09, exact at powers of two: a float's bits approximate its logarithm."""
    bits = np.float32(np.float32(number).view(np.int32))
    return bits * np.float32(2.0**-23) - np.float32(127)  # type: ignore[return-value]
