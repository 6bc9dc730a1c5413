"""Which lists are scored, and their reciprocal rank. Live metrics, training and evaluation all use these.

A list is scored against the next event of its session. The two steps run in kernels on single values, and
in Python on single values or NumPy arrays.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.jit.kernels import Doubles, step

CUTOFF = 20  # a version's validation, gate and live scores are all HR@20 and MRR@20


@step
def is_move(item: Any, next_item: Any, no_item: int) -> Any:
    """Return whether a session's next event is on another item, which a list could have predicted.

    A list never holds its own event's item, so repeats do not count. `no_item` marks an event without one.
    """
    return (next_item != no_item) & (next_item != item)


@step
def reciprocal_rank(rank: Any, cutoff: int) -> Any:
    """Return 1 / `rank`, or 0 if the rank is past `cutoff`. Ranks count from 1."""
    return (rank <= cutoff) / rank


def reciprocal_ranks(lists: NDArray[np.integer], targets: NDArray[np.integer]) -> Doubles:
    """Return the reciprocal rank of each target in its row of `lists`, or 0 where it is missing."""
    hits, cutoff = lists == targets[:, None], lists.shape[1]
    ranks = np.where(hits.any(axis=1), hits.argmax(axis=1) + 1, cutoff + 1)
    return np.asarray(reciprocal_rank(ranks, cutoff))
