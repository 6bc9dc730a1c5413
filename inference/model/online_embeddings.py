"""Online embeddings: item vectors that are learned from live clicks, also for items newer than the model.

An item's embedding is a direction among the intent factors, followed by P(interest | item). It starts from
the model's, or from a random direction and the usual interests, and moves towards each clicker's other items.
Embeddings belong to one model and one worker, and form again within minutes of a restart or a new version.
"""

from typing import NamedTuple

import numpy as np

from inference.model.hmm import weigh
from inference.model.parameters import Parameters
from streams.jit.aligned import aligned_zeros
from streams.jit.hash_table import Lookup, find
from streams.jit.kernels import Floats, Ints, Longs, Records, step, vector_step, wide
from streams.jit.strings import mix
from streams.jit.vectors import add_scaled, copy, dot, normalise
from streams.signals.counters import NO_SLOT, Signals

EMBEDDED_EVENTS = 12
DECAY = 0.85  # an event's part in its visitor's embedding, over that of the next
LEAST_RATE = 0.02
LATEST = 8  # clicks remembered for each interest

# The live item that a slot's embedding is for, its number in the model or -1, and the clicks that moved it.
SLOT = np.dtype([(name, np.int32) for name in ("ref", "number", "clicks")])


class OnlineEmbeddings(NamedTuple):
    slots: Records  # SLOT, by slot of the live signals
    embeddings: Floats  # (slots, factors + states)
    usual: Floats  # (factors + states,): the running mean of clickers' embeddings
    latest: Ints  # (states, LATEST): refs of what visitors with each leading interest clicked
    turns: Longs  # (states,)
    visitor: Floats  # (factors + states,): the embedding of the visitor being ranked for
    probe: Floats  # (factors + states,): its dot with an embedding's halves gives a likeness and a lift


def new_online_embeddings(model: Parameters, signals: Signals) -> OnlineEmbeddings:
    slots, states, factors = len(signals.items), len(model.hmm.initial), model.intent.contexts.shape[1]
    usual = np.concatenate([np.zeros(factors, np.float32), model.hmm.initial])
    return OnlineEmbeddings(
        np.zeros(slots, SLOT),
        aligned_zeros((slots, len(usual))),
        usual,
        np.zeros((states, LATEST), np.int32),
        np.zeros(states, np.int64),
        aligned_zeros(usual.shape),
        aligned_zeros(usual.shape),
    )


@vector_step
def _to_unit(vector: Floats) -> None:
    add_scaled(vector, 1 / np.sqrt(dot(vector, vector) + 1e-9) - 1, vector)


@step
def _start_embedding(online: OnlineEmbeddings, model: Parameters, slot: int, key: int, number: int) -> None:
    factors, embedding = model.intent.contexts.shape[1], online.embeddings[slot]
    if number >= 0:
        copy(embedding[:factors], model.intent.contexts[number])
        add_scaled(embedding[:factors], 1.0, model.intent.targets[number])
    for f in range(factors if number < 0 else 0):
        embedding[f] = (mix(key + f // 64) >> (f % 64) & 1) - 0.5
    weigh(model.hmm, embedding[factors:], online.usual[factors:], number)
    _to_unit(embedding[:factors])
    normalise(embedding[factors:])


@step
def number_of(
    online: OnlineEmbeddings, model: Parameters, vocabulary: Lookup, signals: Signals, slot: int
) -> int:
    """Return the model's number for the item in a slot, or -1. From then on it has an embedding."""
    item, own = signals.items[slot], online.slots[slot]
    if own.ref != item.ref:
        own.ref, own.number, own.clicks = item.ref, find(vocabulary, item.key), 0
        _start_embedding(online, model, slot, item.key, wide(own.number))
    return int(own.number)


@vector_step
def _move(vector: Floats, rate: float, towards: Floats) -> None:
    single = np.float32(rate)
    for i in range(len(vector)):
        vector[i] += single * (towards[i] - vector[i])


@step
def embed_visitor(online: OnlineEmbeddings, slots: Ints, clicked: int, ref: int) -> None:
    """Fill `visitor` and `probe` from the slots of the newest events, oldest first.

    `clicked` is the slot of an update that has just been counted, if any. Its item moves towards the others.
    """
    visitor, usual, factors = online.visitor, online.usual, len(online.usual) - len(online.turns)
    visitor[:] = 0
    weight, total, clicked_weight = 1.0, 0.0, 0.0
    for slot in slots[::-1]:
        if slot != NO_SLOT and slot == clicked:
            clicked_weight += weight
        elif slot != NO_SLOT:
            add_scaled(visitor, weight, online.embeddings[slot])
            total += weight
        weight *= DECAY
    if total:
        add_scaled(visitor, 1 / total - 1, visitor)
    if total and clicked != NO_SLOT:
        online.slots[clicked].clicks += 1
        _move(online.embeddings[clicked], max(1 / (online.slots[clicked].clicks + 2), LEAST_RATE), visitor)
        _move(usual, 0.001, visitor)
        # Subtract what all visitors share, or every direction would drift to the same one.
        add_scaled(online.embeddings[clicked, :factors], -LEAST_RATE, usual[:factors])
        _to_unit(online.embeddings[clicked, :factors])
    if clicked_weight:
        _move(visitor, clicked_weight / (total + clicked_weight), online.embeddings[clicked])
    for i in range(len(visitor)):
        online.probe[i] = visitor[i] if i < factors else visitor[i] / (usual[i] + 1e-6)
    if clicked != NO_SLOT:
        state = leading_interest(online)
        online.latest[state, online.turns[state] % LATEST] = ref
        online.turns[state] += 1


@step
def leading_interest(online: OnlineEmbeddings) -> int:
    """Return the HMM state in which the visitor most exceeds the average visitor."""
    lifts = online.probe[len(online.probe) - len(online.turns) :]
    state = 0
    for other in range(len(lifts)):
        state = other if lifts[other] > lifts[state] else state
    return state
