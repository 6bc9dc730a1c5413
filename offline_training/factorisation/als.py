"""Weighted alternating least squares, for implicit feedback.

It minimises Σ c · (label − x · y)² + l2 · (Σ |x|² + Σ |y|²) over every pair of a visitor and an item.
A pair that occurs has label 1 and its own confidence c; any other has label 0 and c = 1.

With the other side fixed, a row solves (G + Σ (c − 1) · yᵀy) x = Σ c · y over its own pairs, where
G = YᵀY + l2 · I. In the basis that makes G the identity, a step of conjugate gradient costs no product
with G, and a row whose confidences are all 1 is solved in one step.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from offline_training.pool import TrainingPool
from streams.jit.aligned import aligned_zeros
from streams.jit.kernels import Floats, Ints, Longs, vector_kernel
from streams.jit.prefetch import prefetch
from streams.jit.vectors import add_scaled, copy, dot

STEPS = 2  # of conjugate gradient per round; each round continues from the last result
SOLVED = 1e-10  # |residual|² over |right-hand side|², below which only rounding errors are left
PIECE_ROWS = 512
CACHED_BYTES = 1 << 23  # if the fixed side is larger than this, the next row's pairs are prefetched


class Pairs(NamedTuple):
    """Row r is paired with the other side's rows `others[bounds[r]:bounds[r + 1]]`."""

    bounds: Longs
    others: Ints
    confidences: Floats


class _Vectors(NamedTuple):
    """Working space for one row's A x = b, each (factors,)."""

    b: Floats
    residual: Floats
    direction: Floats
    image: Floats  # A · direction


def alternate(
    visitors: Floats, items: Floats, confidences: csr_array, l2: float, rounds: int, pool: TrainingPool
) -> list[float]:
    """Improve both sides' factors in place. Return the objective per pair after each round."""
    by_visitor, by_item = (
        Pairs(table.indptr.astype(np.int64), table.indices.astype(np.int32, copy=False), table.data)
        for table in (confidences, confidences.tocsc())
    )
    curve = []
    for _ in pool.rounds("Long-term taste (ALS)", rounds):
        refit(visitors, items, by_visitor, l2, STEPS, pool)
        curve.append(refit(items, visitors, by_item, l2, STEPS, pool) / max(confidences.nnz, 1))
    return curve


def refit(rows: Floats, fixed: Floats, pairs: Pairs, l2: float, steps: int, pool: TrainingPool) -> float:
    """Update `rows` towards their optimum while `fixed` stays as it is, and return the objective."""
    gram = sum(pool.map(lambda at: fixed[at].T @ fixed[at], _pieces(fixed)), np.zeros((fixed.shape[1],) * 2))
    # Rounding can leave an eigenvalue just below zero, where a Cholesky factorisation would fail.
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    lengths = np.sqrt(np.maximum(eigenvalues, 0) + l2)
    stretch, shrink = (eigenvectors * lengths).astype(np.float32), (eigenvectors / lengths).astype(np.float32)
    whitened = aligned_zeros(fixed.shape)
    pool.map(lambda at: np.matmul(fixed[at], shrink, out=whitened[at]), _pieces(fixed))

    def solve(at: slice) -> float:
        own = pairs._replace(bounds=pairs.bounds[at.start : at.stop + 1])
        piece, space = rows[at] @ stretch, _Vectors(*np.empty((4, len(gram)), np.float32))
        loss = _solve_rows(piece, whitened, own, steps, space)
        np.matmul(piece, shrink.T, out=rows[at])
        return loss

    return float(sum(pool.map(solve, _pieces(rows))) + l2 * np.trace(gram))


def _pieces(rows: Floats) -> list[slice]:
    return [slice(*ends) for ends in pairwise([*range(0, len(rows), PIECE_ROWS), len(rows)])]


@vector_kernel
def _multiply(out: Floats, vector: Floats, fixed: Floats, others: Ints, confidences: Floats) -> None:
    """out = A · vector = vector + Σ (c − 1) · (y · vector) · y."""
    copy(out, vector)
    for at in range(len(others)):
        if confidences[at] != 1:
            y = fixed[others[at]]
            add_scaled(out, (confidences[at] - np.float32(1)) * dot(y, vector), y)


@vector_kernel
def _solve_rows(rows: Floats, fixed: Floats, pairs: Pairs, steps: int, space: _Vectors) -> float:
    """Take `steps` of conjugate gradient on each row x. Return Σ (Σ c − 2 · b · x + x · A x)."""
    b, residual, direction, image = space
    loss, ahead = 0.0, fixed.nbytes > CACHED_BYTES
    for row in range(len(rows)):
        own = slice(pairs.bounds[row], pairs.bounds[row + 1])
        x, others, confidences = rows[row], pairs.others[own], pairs.confidences[own]
        b[:] = 0
        for at in range(pairs.bounds[row + 1], pairs.bounds[min(row + 2, len(rows))] * ahead):
            prefetch(fixed, pairs.others[at])
        for at in range(len(others)):
            add_scaled(b, confidences[at], fixed[others[at]])
            loss += confidences[at]
        enough = SOLVED * dot(b, b)
        if enough < 1e-30:  # no pairs, or factors that the L2 has shrunk to nothing
            x[:] = 0
            continue
        _multiply(image, x, fixed, others, confidences)
        for f in range(len(x)):
            residual[f] = direction[f] = b[f] - image[f]
        left = dot(residual, residual)
        for _ in range(steps):
            if left <= enough:
                break
            _multiply(image, direction, fixed, others, confidences)
            size = left / dot(direction, image)
            add_scaled(x, size, direction)
            add_scaled(residual, -size, image)
            before, left = left, dot(residual, residual)
            kept = left / before
            for f in range(len(x)):
                direction[f] = residual[f] + kept * direction[f]
        loss -= dot(x, b) + dot(x, residual)
    return loss
