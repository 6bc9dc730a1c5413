"""Finds the regular visitors, who have over REGULAR_ITEMS distinct items, and counts them by item.

Training has no catalogue, so the counts are only checked against it when lists are ranked.
"""

import numpy as np

from inference.model.parameters import Regulars
from offline_training.data.dataset import Dataset
from streams.jit.kernels import Ints, Longs, kernel
from streams.signals.updates import REGULAR_ITEMS


def regulars_of(dataset: Dataset) -> Regulars:
    items = len(dataset.item_counts)
    regulars = Regulars(np.zeros(items, np.int32), np.zeros(len(dataset.visitor_keys), np.bool_))
    last_visitor, own = np.full(items, -1, np.int32), np.empty(items, np.int32)
    _count(dataset.items, dataset.visitor_bounds, last_visitor, own, regulars)
    return regulars


@kernel
def _count(items: Ints, visitor_bounds: Longs, last_visitor: Ints, own: Ints, out: Regulars) -> None:
    """Fill `out`. `last_visitor` (by item) and `own` (a visitor's distinct items) are working space."""
    for visitor in range(len(out.visitors)):
        distinct = 0
        for item in items[visitor_bounds[visitor] : visitor_bounds[visitor + 1]]:
            if item >= 0 and last_visitor[item] != visitor:
                last_visitor[item], own[distinct] = visitor, item
                distinct += 1
        if distinct > REGULAR_ITEMS:
            out.visitors[visitor] = True
            for item in own[:distinct]:
                out.counts[item] += 1
