"""Connects the shortlist to the live signals, whose items are named by slot and not by key."""

from inference.shortlist.context import RankingContext, number_in_model
from inference.shortlist.places import ABSENT, add, link, place_of_ref
from streams.jit.kernels import step
from streams.jit.prefetch import prefetch
from streams.jit.strings import NO_KEY
from streams.signals.counters import NO_SLOT, SLOT_MASK, expect_slot, has_text, slot_of

SMOOTHING = 1.0  # updates added to the denominator of each share, so that one out of one is no certainty


@step
def _prefetch_rows(context: RankingContext, place: int) -> None:
    """Start loading what the features will read of an item."""
    item, slot, model = context.shortlist.items[place], context.shortlist.slots[place], context.model
    if item >= 0:
        prefetch(model.intent.targets, item)
        prefetch(model.taste.items, item)
        prefetch(model.hmm.emissions, item)
        prefetch(context.vocabulary.cards, item)
    if slot != NO_SLOT:
        prefetch(context.online.embeddings, slot)


@step
def link_all(context: RankingContext) -> None:
    """Find the shortlist's items among the live signals."""
    shortlist = context.shortlist
    for place in range(shortlist.size[0]):
        expect_slot(context.signals, shortlist.keys[place])
    for place in range(shortlist.size[0]):
        slot = slot_of(context.signals, shortlist.keys[place])
        if slot != NO_SLOT:
            link(shortlist, place, context.signals.items[slot].ref)
        _prefetch_rows(context, place)


@step
def place_of_live(context: RankingContext, ref: int, nominate: bool) -> int:
    """Return a live item's place, or a negative number. With `nominate`, add it if it may be shown."""
    place = place_of_ref(context.shortlist, ref)
    return place if place >= 0 or not nominate else _add_live(context, ref)


@step
def _add_live(context: RankingContext, ref: int) -> int:
    slot = ref & SLOT_MASK
    item = context.signals.items[slot]
    if item.ref != ref or not ref:
        return ABSENT
    place, number = ABSENT, number_in_model(context, slot)
    if number >= 0 or (item.confirmed and has_text(context.signals, item)):
        place = add(context.shortlist, item.key, number, slot, -1)
    if place >= 0:
        link(context.shortlist, place, ref)
        _prefetch_rows(context, place)
    return place


@step
def key_of_live(context: RankingContext, ref: int) -> int:
    """Return a live item's key, or NO_KEY if it was evicted or its id is no longer stored."""
    item = context.signals.items[ref & SLOT_MASK]
    if not ref or item.ref != ref:
        return NO_KEY
    named = has_text(context.signals, item) or number_in_model(context, ref & SLOT_MASK) >= 0
    return int(item.key) if named else NO_KEY
