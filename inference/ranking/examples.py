"""Training examples for the MLP: its inputs for a list, and the place of the item that was clicked next."""

from typing import NamedTuple

import numpy as np

from inference.model.mlp import padded
from inference.shortlist.context import RankingContext
from inference.shortlist.places import place_of
from inference.sources import CONTEXT_INPUTS, INPUTS
from streams.jit.kernels import Floats, Ints, Longs, step

_USUAL_PLACES = 160


class Examples(NamedTuple):
    """List e's inputs start at `inputs[starts[e]]`, as (the MLP's inputs, padded(sizes[e]))."""

    inputs: Floats
    starts: Longs
    sizes: Ints
    context_inputs: Floats  # (examples, CONTEXT_INPUTS)
    targets: Ints  # the place of the item that came next
    users: Longs
    total: Longs  # (1,)


def new_examples(most: int) -> Examples:
    return Examples(
        inputs=np.zeros(most * _USUAL_PLACES * INPUTS, np.float32),
        starts=np.zeros(most + 1, np.int64),
        sizes=np.empty(most, np.int32),
        context_inputs=np.empty((most, CONTEXT_INPUTS), np.float32),
        targets=np.empty(most, np.int32),
        users=np.empty(most, np.int64),
        total=np.zeros(1, np.int64),
    )


@step
def record(context: RankingContext, user: int, next_item: int, out: Examples) -> None:
    """Record the current list, if its shortlist holds the next item and there is room."""
    number, size, target = out.total[0], context.shortlist.size[0], place_of(context.shortlist, next_item)
    at = out.starts[number]
    inputs = len(context.model.network.linear)
    if target < 0 or number == len(out.sizes) or at + padded(size) * inputs > len(out.inputs):
        return
    for feature in range(inputs):
        for place in range(size):
            out.inputs[at + place] = context.inputs[feature, place]
        at += padded(size)
    for i in range(CONTEXT_INPUTS):
        out.context_inputs[number, i] = context.context_inputs[i]
    out.starts[number + 1], out.sizes[number], out.targets[number], out.users[number] = at, size, target, user
    out.total[0] += 1
