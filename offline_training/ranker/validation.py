"""A version's scores: how its ranker does on lists that neither it nor its sources were fitted to."""

import numpy as np

from inference.model.mlp import HIDDEN, Mlp, forward
from inference.rank_metrics import CUTOFF, reciprocal_rank
from inference.ranking.examples import Examples
from inference.shortlist.places import PLACES
from offline_training.ranker.examples import Traced

LEAST_LISTS = 50  # with fewer, a hit rate says nothing


def scores_of(network: Mlp, traced: Traced) -> dict[str, float]:
    """Return HR@20 and MRR@20 on the held-out visitors' lists, or nothing if those are too few."""
    lists = traced.held_out_lists
    if lists < LEAST_LISTS:
        return {}
    ranks = [_rank(network, traced.examples, number) for number in traced.held_out]
    reciprocals = [reciprocal_rank(rank, CUTOFF) for rank in ranks]
    return {
        "validation_lists": lists,
        "validation_hit_rate": sum(value > 0 for value in reciprocals) / lists,
        "validation_mrr": sum(reciprocals) / lists,
    }


def _rank(network: Mlp, examples: Examples, number: int) -> int:
    """Return the next item's rank, from 1. It loses every tie."""
    units, logits = np.empty((HIDDEN, PLACES), np.float32), np.empty(PLACES, np.float32)
    inputs = examples.inputs[examples.starts[number] : examples.starts[number + 1]].reshape(
        len(network.linear), -1
    )
    size = examples.sizes[number]
    forward(network, inputs, examples.context_inputs[number], units, logits, size)
    return int(size - np.count_nonzero(logits[:size] < logits[examples.targets[number]]))
