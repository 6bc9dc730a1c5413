"""Computes a version's validation scores, on lists that neither its ranker nor its sources trained on."""

import numpy as np

from inference.model.mlp import HIDDEN, Mlp, forward
from inference.rank_metrics import CUTOFF, reciprocal_rank
from inference.ranking.examples import Examples
from inference.shortlist.places import PLACES
from offline_training.ranker.examples import Recorded

MIN_LISTS = 50  # with fewer, a hit rate is mostly noise


def scores_of(network: Mlp, recorded: Recorded) -> dict[str, float]:
    """Return HR@20 and MRR@20 on the held-out visitors' lists, or nothing if those are too few."""
    lists = recorded.held_out_lists
    if lists < MIN_LISTS:
        return {}
    ranks = [_rank(network, recorded.examples, number) for number in recorded.held_out]
    reciprocals = [reciprocal_rank(rank, CUTOFF) for rank in ranks]
    return {
        "validation_lists": lists,
        "validation_hit_rate": sum(value > 0 for value in reciprocals) / lists,
        "validation_mrr": sum(reciprocals) / lists,
    }


def _rank(network: Mlp, examples: Examples, number: int) -> int:
    """Return the next item's rank in an example, from 1. Ties count against it."""
    units, logits = np.empty((HIDDEN, PLACES), np.float32), np.empty(PLACES, np.float32)
    inputs = examples.inputs[examples.starts[number] : examples.starts[number + 1]].reshape(
        len(network.linear), -1
    )
    size = examples.sizes[number]
    forward(network, inputs, examples.context_inputs[number], units, logits, size)
    return int(size - np.count_nonzero(logits[:size] < logits[examples.targets[number]]))
