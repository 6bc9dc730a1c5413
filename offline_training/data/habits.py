"""How visitors of this site behave: shoppers go back to what they have seen, and news readers do not."""

import numpy as np

from inference.model.parameters import USUAL_RETURN_SHARE, Habits
from inference.model.visitor import RECENT_EVENTS
from offline_training.data.dataset import Dataset
from streams.jit.kernels import Flags, Ints, Longs, kernel

PRIOR_MOVES = 10  # a log with few moves stays near the usual share


def habits_of(dataset: Dataset) -> Habits:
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
