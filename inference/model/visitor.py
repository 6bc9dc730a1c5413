"""Computes a visitor's HMM forecast and factor vectors from their events."""

from typing import NamedTuple

import numpy as np

from inference.model.factors import CONTEXT_EVENTS, fold_in_intent, fold_in_taste, strength_of
from inference.model.hmm_filter import HmmFilter, forecast_interest
from inference.model.parameters import Model, Parameters
from streams.jit.aligned import aligned_zeros
from streams.jit.hash_table import Lookup, expect, find, lookup_of
from streams.jit.kernels import Floats, Ints, Record, Records, step
from streams.jit.prefetch import prefetch
from streams.jit.strings import keys_of
from streams.jit.vectors import copy
from streams.visitors.views import Views

RECENT_EVENTS = 24

# An item's scalars, side by side so that they take one cache miss. Its id is in `Model.item_ids`.
CARD = np.dtype(
    [
        ("key", np.int64),
        *((name, np.float32) for name in ("bias", "popularity")),
        *((name, np.int32) for name in ("id_start", "id_end")),
        ("catalog_row", np.int64),  # -1 until it is found there; an item keeps its row
    ]
)


class Vocabulary(NamedTuple):
    """Maps item and visitor keys to a model's rows."""

    items: Lookup
    visitors: Lookup
    cards: Records  # CARD (items,)


class Visitor(NamedTuple):
    """Refilled for each view."""

    recent: Ints  # (RECENT_EVENTS,): ends in the items of the newest events, oldest first; -1 if unknown
    forecast: Floats  # (states,)
    intent: Floats  # (intent factors,)
    taste: Floats  # (taste factors,)
    weights: Floats  # (RECENT_EVENTS,), working space
    mean: Floats  # (taste factors,), working space


def vocabulary_of(model: Model) -> Vocabulary:
    keys = keys_of(model.item_ids)
    cards, parameters, offsets = aligned_zeros(keys.shape, CARD), model.parameters, model.item_ids.offsets
    cards["key"], cards["id_start"], cards["id_end"], cards["catalog_row"] = (
        keys,
        offsets[:-1],
        offsets[1:],
        -1,
    )
    cards["bias"], cards["popularity"] = parameters.intent.biases, parameters.candidates.popularity
    return Vocabulary(lookup_of(keys), lookup_of(model.visitor_keys), cards)


def new_visitor(parameters: Parameters) -> Visitor:
    states, taste_factors = len(parameters.hmm.initial), len(parameters.taste.projection)
    sizes = (states, parameters.intent.contexts.shape[1], taste_factors, RECENT_EVENTS, taste_factors)
    return Visitor(np.empty(RECENT_EVENTS, np.int32), *(aligned_zeros((size,)) for size in sizes))


@step
def describe(
    model: Parameters,
    vocabulary: Vocabulary,
    hmm_filter: HmmFilter,
    views: Views,
    view: Record,
    out: Visitor,
    erased: bool = False,
) -> None:
    """Fill `out` from one view. The trained factors of a visitor who was `erased` are not used."""
    events = views.kept[max(view.start, view.end - RECENT_EVENTS) : view.end]
    out.recent[:] = -1
    items = out.recent[RECENT_EVENTS - len(events) :]
    for i in range(len(events)):
        expect(vocabulary.items, views.events[events[i]].item)
    for i in range(len(events)):
        items[i] = find(vocabulary.items, views.events[events[i]].item)
        prefetch(model.intent.contexts, items[i])
        prefetch(model.taste.items, items[i])

    forecast_interest(model.hmm, hmm_filter, vocabulary.items, views, view, out.forecast)
    window = items[len(items) - min(view.window_events, CONTEXT_EVENTS) :]
    fold_in_intent(model.intent, window, out.weights, out.intent)

    trained = find(vocabulary.visitors, view.user)
    if trained >= 0 and not erased:
        copy(out.taste, model.taste.visitors[trained])
        return
    for i in range(len(events)):
        event = views.events[events[i]]
        out.weights[i] = strength_of(model.feedback, event.type, event.role, event.value)
    fold_in_taste(model.taste, items, out.weights, out.mean, out.taste)
