"""How close each candidate's online embedding is to the visitor's."""

import numpy as np

from inference.model.mlp import padded
from inference.shortlist.context import RankingContext, Task
from inference.sources import value_index
from streams.jit.kernels import Floats, step, vector_step
from streams.jit.vectors import dot

_LIKENESS = value_index("likeness")


@step
def add_features(context: RankingContext, task: Task) -> None:
    direction = context.online.probe[: len(context.visitor.intent)]
    for place in range(context.shortlist.size[0]):
        slot = context.shortlist.slots[place]
        if slot >= 0:
            context.values[_LIKENESS, place] = dot(direction, context.online.embeddings[slot]) + 1
    _sharpen(context.values[_LIKENESS, : padded(context.shortlist.size[0])])


@vector_step
def _sharpen(likeness: Floats) -> None:
    for place in range(len(likeness)):
        likeness[place] = likeness[place] ** 8 / np.float32(16)
