"""The fitted mode's shortlist: the model's sources beside the live signals."""

from typing import NamedTuple

import numpy as np

from inference import sources as f
from inference.catalog.index import CatalogIndex
from inference.model.online_embeddings import (
    EMBEDDED_EVENTS,
    OnlineEmbeddings,
    leading_interest,
    number_of,
    portray,
)
from inference.model.parameters import Parameters
from inference.model.visitor import Visitor, Vocabulary
from inference.shortlist import places as short
from inference.shortlist.places import ABSENT, Shortlist
from streams.jit.hash_table import Lookup, find
from streams.jit.kernels import Floats, Ints, Record, step
from streams.jit.prefetch import prefetch
from streams.signals.counters import (
    FAST,
    NO_SLOT,
    SLOT_MASK,
    SLOW,
    TRENDS,
    Signals,
    expect_slot,
    gain_at,
    has_text,
    slot_of,
)
from streams.signals.updates import latest_query
from streams.visitors.views import Views

OWN_ITEMS = 40
TRENDING_ITEMS = (8, 20, 16, 8)  # by half-life
STATE_ITEMS, POPULAR_ITEMS, NEIGHBOUR_PART = 10, 4, 0.6
PAIRED_ITEMS = 5  # the newest distinct items whose pairs are read
PAIR_DECAY = 0.6
LEAST_SHARE = 0.012  # of an earlier item's pairs, weighted by its recency, that nominates an item
LEAST_NEXT_SHARE = 1e-7  # the same for the last item or search; what is fainter is from an old backfill
DOUBT = 1.0  # touches added below each share, so that one touch out of one is no certainty

_RECENT, _INTENT, _HMM, _, _POPULAR, _TRENDING, _NEXT, _TOGETHER, _SEARCH, _, _INTEREST = range(
    len(f.SOURCES)
)


class RankingContext(NamedTuple):
    """All that a list is made from, and the arrays it is made in."""

    model: Parameters
    vocabulary: Vocabulary
    signals: Signals
    catalog: CatalogIndex
    erased: Lookup  # of visitors
    online: OnlineEmbeddings
    visitor: Visitor
    shortlist: Shortlist
    recent_slots: Ints  # (PORTRAYED_EVENTS,): of the newest events, oldest first
    gains: Floats  # by half-life, for FAST and SLOW: what a touch of the visitor's session weighs
    values: Floats  # (features, places)
    inputs: Floats  # (inputs, places)
    moment: Floats  # (moment inputs,)


@step
def number_in_model(context: RankingContext, slot: int) -> int:
    return number_of(context.online, context.model, context.vocabulary.items, context.signals, slot)


@step
def row_in_catalog(context: RankingContext, item: int) -> int:
    """Return the catalogue's row for one of the model's items, or -1."""
    card = context.vocabulary.cards[item]
    if card.catalog_row < 0:
        card.catalog_row = find(context.catalog.item_lookup, card.key)
    return int(card.catalog_row)


@step
def follow(context: RankingContext, views: Views, view: Record, clicked: int) -> None:
    """Find the visitor's newest items among the signals, and portray the visitor by them."""
    slots, state = context.recent_slots, context.signals.state[0]
    for rate in (FAST, SLOW):  # so a session of an old log is answered by that log's pairs, however faint
        context.gains[rate] = gain_at(state, rate, view.time_ms if view.session_events else state.clock_ms)
    for age in range(1, EMBEDDED_EVENTS + 1):
        slots[-age] = NO_SLOT
        if age <= view.end - view.start:
            slots[-age] = slot = slot_of(context.signals, views.events[views.kept[view.end - age]].item)
            if slot != NO_SLOT:
                prefetch(context.online.embeddings, slot)
                number_in_model(context, slot)
    if clicked != NO_SLOT:
        number_in_model(context, clicked)
    portray(context.online, slots, clicked, context.signals.items[max(clicked, 0)].ref)


@step
def _expect_rows(context: RankingContext, place: int) -> None:
    """Start loading what scoring will read of an item."""
    item, slot, model = context.shortlist.items[place], context.shortlist.slots[place], context.model
    if item >= 0:
        prefetch(model.intent.targets, item)
        prefetch(model.taste.items, item)
        prefetch(model.hmm.emissions, item)
        prefetch(context.vocabulary.cards, item)
    if slot != NO_SLOT:
        prefetch(context.online.embeddings, slot)


@step
def _place(context: RankingContext, ref: int, nominate: bool) -> int:
    """Return the place of a live item, which is added if nominated and fit to show; or a negative number."""
    place = short.place_of_ref(context.shortlist, ref)
    if place >= 0 or not nominate:
        return place
    slot = ref & SLOT_MASK
    item = context.signals.items[slot]
    if item.ref != ref or not ref:
        return ABSENT
    number = number_in_model(context, slot)
    if number >= 0 or (item.confirmed and has_text(context.signals, item)):
        place = short.add(context.shortlist, item.key, number, slot, -1)
    if place >= 0:
        short.link(context.shortlist, place, ref)
        _expect_rows(context, place)
    return place


@step
def _read_pairs(
    context: RankingContext, slot: int, feature: int, kind: int, weight: float, least: float, age: int
) -> None:
    """Add the shares of the slot's pairs, fast and slow from `kind` on, to two features from `feature` on."""
    signals = context.signals
    item, weights, gains = signals.items[slot], signals.pair_weights[slot], context.gains
    per_fast = np.float32(weight / (item.pair_totals[kind] + DOUBT * gains[FAST]))
    per_slow = np.float32(weight / (item.pair_totals[kind + 1] + DOUBT * gains[SLOW]))
    for i in range(item.pairs):
        fast, slow = weights[kind, i] * per_fast, weights[kind + 1, i] * per_slow
        place = _place(context, signals.pair_refs[slot, i], max(fast, slow) >= least) if slow > 0 else ABSENT
        if place >= 0:
            context.values[feature, place] += fast if feature != f.SEARCH else 0
            context.values[feature + (feature != f.SEARCH), place] += slow
            if feature == f.NEXT:
                context.values[f.NEXT_AGE, place] = age
            elif feature == f.TOGETHER and fast + slow > context.values[f.LARGEST_PART, place]:
                context.values[f.LARGEST_PART, place], context.values[f.TOGETHER_AGE, place] = (
                    fast + slow,
                    age,
                )


@step
def add_paired(context: RankingContext, views: Views, view: Record) -> None:
    heard, slots = context.model.network.heard, context.recent_slots
    query = latest_query(views, view.end - view.session_events, view.end - 1)
    search = slot_of(context.signals, query)
    if heard[_SEARCH] and search != NO_SLOT:
        _read_pairs(context, search, f.SEARCH, 0, 1.0, LEAST_NEXT_SHARE, 0)
    taken, weight = 0, 1 - PAIR_DECAY
    for age in range(1, len(slots) + 1):
        slot = np.int64(slots[-age])
        if slot != NO_SLOT and taken < PAIRED_ITEMS and slot not in slots[len(slots) - age + 1 :]:
            if heard[_NEXT] and not taken:
                _read_pairs(context, slot, f.NEXT, 0, 1.0, LEAST_NEXT_SHARE, age)  # type: ignore[arg-type]
            if heard[_TOGETHER]:
                _read_pairs(context, slot, f.TOGETHER, 2, weight, LEAST_SHARE * (1 - PAIR_DECAY), age)  # type: ignore[arg-type]
            taken, weight = taken + 1, weight * PAIR_DECAY


@step
def add_trending(context: RankingContext) -> None:
    signals, heard = context.signals, context.model.network.heard
    if heard[_INTEREST]:
        for ref in context.online.latest[leading_interest(context.online)]:
            _place(context, ref, True)
    for rate in range(TRENDS if heard[_TRENDING] else 0):
        for ref in signals.leader_refs[rate, : TRENDING_ITEMS[rate]]:
            _place(context, ref, True)


@step
def gather(context: RankingContext, views: Views, view: Record) -> None:
    """Nominate the visitor's own items and the model's, and find them among the signals."""
    shortlist, vocabulary, visitor = context.shortlist, context.vocabulary, context.visitor
    candidates, heard = context.model.candidates, context.model.network.heard
    if heard[_RECENT]:
        short.add_recent(shortlist, views, view, visitor)
        short.add_older(shortlist, vocabulary, views, view, OWN_ITEMS)
    if heard[_INTENT]:
        short.add_neighbours(shortlist, vocabulary, candidates.neighbours, visitor.recent, NEIGHBOUR_PART)
    if heard[_HMM]:
        short.add_state_items(shortlist, vocabulary, candidates.state_items, visitor.forecast, STATE_ITEMS)
    short.add_known(shortlist, vocabulary, candidates.popular[: POPULAR_ITEMS * heard[_POPULAR]])
    for place in range(shortlist.size[0]):
        expect_slot(context.signals, shortlist.keys[place])
    for place in range(shortlist.size[0]):
        slot = slot_of(context.signals, shortlist.keys[place])
        if slot != NO_SLOT:
            short.link(shortlist, place, context.signals.items[slot].ref)
        _expect_rows(context, place)
