"""The fitted scorer: a linear path and one small hidden layer over a shortlist's inputs."""

from typing import NamedTuple

import numpy as np

from streams.jit.kernels import Floats, Ints, step, vector_kernel
from streams.jit.simd import TALL, WIDE, weigh_tall
from streams.jit.vectors import dot, product

HIDDEN = 16


class Mlp(NamedTuple):
    """logit = linear · x + outputs · relu(hidden · x + context · c), for a candidate's x and the list's c."""

    linear: Floats  # (inputs,)
    hidden: Floats  # (HIDDEN, inputs)
    context: Floats  # (HIDDEN, context inputs)
    outputs: Floats  # (HIDDEN,)
    features: Ints  # (inputs − 1,): each input's index in FEATURES; the last input is the prior


@step
def padded(size: int) -> int:
    return (size + WIDE - 1) // WIDE * WIDE


@vector_kernel
def forward(network: Mlp, inputs: Floats, context: Floats, units: Floats, logits: Floats, size: int) -> None:
    """Fill the first `padded(size)` places of `logits` and `units` (HIDDEN, places) from `inputs`."""
    product(logits[: padded(size)], network.linear, inputs)
    for first in range(0, size, WIDE):
        for h in range(0, HIDDEN, TALL):
            weigh_tall(units[h : h + TALL], network.hidden[h : h + TALL], inputs, first)
    for h in range(HIDDEN):
        unit, bias, output = units[h], dot(network.context[h], context), network.outputs[h]
        for i in range(padded(size)):
            unit[i] = max(unit[i] + bias, np.float32(0))
            logits[i] += output * unit[i]
