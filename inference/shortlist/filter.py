"""The one final filter of every list: what may be shown, and which of it goes first."""

from typing import NamedTuple

import numpy as np

from inference import sources as f
from inference.catalog.index import has_term
from inference.requests import RequestBatch
from inference.shortlist import places as short
from inference.shortlist.context import RankingContext, number_in_model, row_in_catalog
from inference.shortlist.coverage import is_vouched_for
from inference.shortlist.places import ABSENT, place_of
from streams.jit.hash_table import find
from streams.jit.kernels import Flags, Floats, Ints, Longs, Record, step
from streams.jit.prefetch import prefetch
from streams.jit.strings import NO_KEY, keys_of, texts_of
from streams.jit.vectors import dot, select_best
from streams.signals.counters import NO_SLOT, SLOT_MASK, has_text, slot_of
from streams.visitors.views import Views

NEW_PRODUCT_EVERY = 5  # places
NEW_TERMS, NEW_LINKS = 10, 6  # terms of the current item, and newest items of each, that are looked at
BY_SOURCE = 255


class FilterState(NamedTuple):
    """What the rules say of each place of the shortlist."""

    counts: Longs  # (3,): places judged; how many of them a list could take; the category asked for
    rows: Ints  # in the catalogue, or -1
    allowed: Flags
    groups: Longs  # its first category if a rule needs it, or NO_KEY
    boosts: Floats  # 0 to 1: how well it matches the search or the chosen categories
    novelty: Floats  # above 0 for a new product like the current item
    reasons: Ints  # an index into REASONS, or BY_SOURCE
    everything: Longs  # (1,): the term that all items have
    newest: Longs  # (NEW_TERMS, NEW_LINKS + 1), working space of `add_new_products`


def new_filter_state(places: int) -> FilterState:
    return FilterState(
        counts=np.zeros(3, np.int64),
        rows=np.zeros(places, np.int32),
        allowed=np.zeros(places, np.bool_),
        groups=np.zeros(places, np.int64),
        boosts=np.zeros(places, np.float32),
        novelty=np.zeros(places, np.float32),
        reasons=np.zeros(places, np.int32),
        everything=keys_of(texts_of(["*"])),
        newest=np.zeros((NEW_TERMS, NEW_LINKS + 1), np.int64),
    )


@step
def begin(
    context: RankingContext,
    verdicts: FilterState,
    views: Views,
    view: Record,
    requests: RequestBatch,
    request: Record,
) -> None:
    """Empty the shortlist, and bar what this list must not hold whatever the catalogue says."""
    short.empty(context.shortlist)
    verdicts.counts[0], verdicts.counts[1], verdicts.counts[2] = 0, 0, requests.keys[request.first]
    short.bar(context.shortlist, views.events[view.event].item)
    for key in requests.keys[request.first + 1 : request.first + 1 + request.excluded]:
        short.bar(context.shortlist, key)
    for at in range(view.start, view.end if request.no_seen or request.no_purchased else view.start):
        event = views.events[views.kept[at]]
        if request.no_seen or event.type in requests.purchases:
            short.bar(context.shortlist, event.item)


@step
def admits(context: RankingContext, verdicts: FilterState, row: int) -> bool:
    """Whether the catalogue lets the item of a row, or one with no row, into this list."""
    catalog, category = context.catalog, verdicts.counts[2]
    if row < 0:
        return bool(not catalog.used[0].only_listed and category == NO_KEY)
    return bool(
        catalog.items[row].available
        and (category == NO_KEY or has_term(catalog, catalog.items[row], category))
    )


@step
def _may_show(context: RankingContext, verdicts: FilterState, row: int, key: int, event: int) -> bool:
    """An item with no row must also be vouched for, unless it comes from an `event` of this visitor."""
    return admits(context, verdicts, row) and (row >= 0 or event >= 0 or is_vouched_for(context, key))


@step
def _group_of(context: RankingContext, row: int) -> int:
    if row < 0 or not context.catalog.items[row].category_count:
        return NO_KEY
    return int(context.catalog.terms[context.catalog.items[row].terms_at + 1])


@step
def _has_room(verdicts: FilterState, group: int, cap: int) -> bool:
    """Whether fewer than `cap` of the allowed places so far are in the group."""
    taken = 0
    for place in range(verdicts.counts[0] if cap and group != NO_KEY else 0):
        taken += verdicts.allowed[place] and verdicts.groups[place] == group
    return not cap or taken < cap


@step
def has_room_for(context: RankingContext, verdicts: FilterState, request: Record, row: int) -> bool:
    """Whether the category cap leaves room for the item of a row."""
    return _has_room(verdicts, _group_of(context, row), request.category_cap)


@step
def _row_of(context: RankingContext, place: int) -> int:
    item, key = context.shortlist.items[place], context.shortlist.keys[place]
    return row_in_catalog(context, item) if item >= 0 else find(context.catalog.item_lookup, key)


@step
def judge(context: RankingContext, verdicts: FilterState, request: Record) -> None:
    """Give a verdict on each place that has none yet."""
    places, catalog = range(verdicts.counts[0], context.shortlist.size[0]), context.catalog
    for place in places:
        verdicts.rows[place] = _row_of(context, place) if catalog.used[0].items else -1
        prefetch(catalog.items, verdicts.rows[place])
    for place in places:
        row = np.int64(verdicts.rows[place])
        verdicts.groups[place] = (
            _group_of(context, row) if request.category_cap or request.diversity else NO_KEY
        )  # type: ignore[arg-type]
        key, event = context.shortlist.keys[place], np.int64(context.shortlist.events[place])
        verdicts.allowed[place] = _may_show(context, verdicts, row, key, event)  # type: ignore[arg-type]
        verdicts.boosts[place], verdicts.novelty[place], verdicts.reasons[place] = 0, 0, BY_SOURCE
        if verdicts.allowed[place] and verdicts.counts[1] < request.k:
            verdicts.counts[1] += _has_room(verdicts, verdicts.groups[place], request.category_cap)
        verdicts.counts[0] += 1


@step
def offer(
    context: RankingContext, verdicts: FilterState, request: Record, key: int, event: int, reason: int
) -> int:
    """Add an item if a list could take it. Return its place if it is there and allowed, else ABSENT."""
    place = place_of(context.shortlist, key)
    if place == ABSENT:
        row = find(context.catalog.item_lookup, key)
        if not (
            _may_show(context, verdicts, row, key, event) and has_room_for(context, verdicts, request, row)
        ):
            return ABSENT
        place = short.add(
            context.shortlist, key, find(context.vocabulary.items, key), slot_of(context.signals, key), event
        )
        judge(context, verdicts, request)
        if place >= 0:
            verdicts.reasons[place] = reason
    return place if place >= 0 and verdicts.allowed[place] else ABSENT


@step
def leader_key(context: RankingContext, ref: int) -> int:
    """Return the key of a trend's leader, or NO_KEY if it has gone or cannot be named."""
    item = context.signals.items[ref & SLOT_MASK]
    if (
        not ref
        or item.ref != ref
        or not (has_text(context.signals, item) or number_in_model(context, ref & SLOT_MASK) >= 0)
    ):
        return NO_KEY
    return int(item.key)


@step
def _likeness(context: RankingContext, verdicts: FilterState, a: int, b: int) -> float:
    """1 within a category; otherwise the cosine of two items' vectors, where both have one."""
    items, slots, factors = context.shortlist.items, context.shortlist.slots, len(context.visitor.intent)
    if verdicts.groups[a] != NO_KEY and verdicts.groups[a] == verdicts.groups[b]:
        return 1.0
    if items[a] >= 0 and items[b] >= 0:
        p, q = context.model.intent.targets[items[a]], context.model.intent.targets[items[b]]
    elif slots[a] != NO_SLOT and slots[b] != NO_SLOT:
        p, q = context.online.embeddings[slots[a], :factors], context.online.embeddings[slots[b], :factors]
    else:
        return 0.0
    return min(max(float(dot(p, q) / np.sqrt(dot(p, p) * dot(q, q) + 1e-12)), 0.0), 1.0)


@step
def _adjust(context: RankingContext, verdicts: FilterState, request: Record, scores: Floats) -> None:
    """Damp popular items; put matches above all others; give what is not allowed a score below 0."""
    boosted = False
    for place in range(len(scores)):
        boosted |= verdicts.boosts[place] > 0
    for place in range(len(scores)):
        if request.damping:
            share = max(context.values[f.POPULAR, place], context.values[f.TREND + 2, place])
            scores[place] /= (1 + 10_000 * share) ** request.damping
        if boosted:  # where others went after this search is as good as a match
            scores[place] = (
                scores[place] + 2 * max(verdicts.boosts[place], context.values[f.SEARCH, place] > 0.1)
            ) / 3
        if not verdicts.allowed[place]:
            scores[place] = -1


@step
def choose(
    context: RankingContext, verdicts: FilterState, request: Record, scores: Floats, best: Ints
) -> int:
    """Fill `best` with the list's places, leave their final `scores` falling, and return their number."""
    _adjust(context, verdicts, request, scores)
    novel = False
    for place in range(len(scores)):
        novel |= verdicts.novelty[place] > 0
    if not (novel or request.diversity or request.category_cap):
        size = select_best(scores, best[: request.k])
        while size and scores[best[size - 1]] < 0:
            size -= 1
        return size
    for rank in range(request.k):
        chosen, slot_for_new = -1, (rank + 1) % NEW_PRODUCT_EVERY == 0
        top = (-1.0, -1.0)
        for place in range(len(scores)):
            worth = (float(verdicts.novelty[place]) * slot_for_new, float(scores[place]))
            if verdicts.allowed[place] and worth > top:
                chosen, top = place, worth
        if chosen < 0:
            return rank
        best[rank], verdicts.allowed[chosen], group = chosen, False, verdicts.groups[chosen]
        if top[0] > 0:
            scores[chosen], verdicts.reasons[chosen] = scores[best[rank - 1]], f.NEW_SIMILAR
        taken = 0
        for earlier in best[: rank + 1]:
            taken += group != NO_KEY and verdicts.groups[earlier] == group
        for place in range(len(scores)):
            if taken and taken == request.category_cap and verdicts.groups[place] == group:
                verdicts.allowed[place] = False
            if request.diversity and verdicts.allowed[place]:
                scores[place] *= 1 - 0.9 * request.diversity * _likeness(context, verdicts, place, chosen)
    return int(request.k)
