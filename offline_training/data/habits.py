"""Measures how often a site's visitors return to an item. Shoppers often do, and news readers seldom."""

import numpy as np

from inference.model.parameters import USUAL_RETURN_SHARE, Habits
from inference.model.visitor import RECENT_EVENTS
from offline_training.data.dataset import Dataset
from streams.jit.kernels import Flags, Ints, Longs, kernel

PRIOR_MOVES = 10  # smoothing: a log with few moves stays near the default share


def habits_of(dataset: Dataset) -> Habits:
    """Return the share of moves that go back to one of the visitor's recent items."""
    returns = _count_returns(dataset.items, dataset.moves, dataset.visitor_bounds)
    share = (returns + PRIOR_MOVES * USUAL_RETURN_SHARE) / (dataset.moves.sum() + PRIOR_MOVES)
    return Habits(np.array([share], np.float32))


@kernel
def _count_returns(items: Ints, moves: Flags, visitor_bounds: Longs) -> int:
    returns = 0
    for visitor in range(len(visitor_bounds) - 1):
        first = visitor_bounds[visitor]
        for event in range(first, visitor_bounds[visitor + 1]):
            returns += moves[event] and items[event] in items[max(first, event - RECENT_EVENTS) : event]
    return returns
