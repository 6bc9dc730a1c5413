"""The filter stage: which candidates a list may hold. Every item of every list passes it."""

import numpy as np

from inference.catalog.index import has_term
from inference.requests import is_purchase
from inference.shortlist import places
from inference.shortlist.context import FILTER_TOTALS, FilterState, RankingContext, Task, row_in_catalog
from inference.shortlist.coverage import is_vouched_for
from inference.shortlist.places import ABSENT, PLACES, place_of
from streams.jit.hash_table import find
from streams.jit.kernels import Record, step, wide
from streams.jit.prefetch import prefetch
from streams.jit.strings import NO_KEY, key_of
from streams.roles import Role
from streams.signals.counters import slot_of
from streams.visitors.views import Views

BY_SCORE = 255  # in place of a reason: the explain stage finds it
_DISLIKE = int(Role.DISLIKE)


def new_filter_state() -> FilterState:
    return FilterState(
        totals=np.zeros(1, FILTER_TOTALS),
        rows=np.zeros(PLACES, np.int32),
        allowed=np.zeros(PLACES, np.bool_),
        groups=np.zeros(PLACES, np.int64),
        boosts=np.zeros(PLACES, np.float32),
        novelty=np.zeros(PLACES, np.float32),
        reasons=np.zeros(PLACES, np.int32),
    )


@step
def _named_item(views: Views, event: Record) -> int:
    """Return the key of the event's item, even if the event is negative."""
    if event.item != NO_KEY:
        return int(event.item)
    return key_of(views.text, event.item_at, event.item_at + event.item_size)


@step
def bar_excluded(context: RankingContext, task: Task) -> None:
    """Start on an empty shortlist: bar the current item, and those that are disliked or excluded."""
    views, view, requests, request = context.views, task.view_row, context.requests, task.request
    totals = context.filter.totals[0]
    totals.checked, totals.eligible, totals.category = 0, 0, requests.keys[request.first]
    places.bar(context.shortlist, _named_item(views, views.events[view.event]))
    for key in requests.keys[request.first + 1 : request.first + 1 + request.excluded]:
        places.bar(context.shortlist, key)
    for at in range(view.start, view.end):
        event = views.events[views.kept[at]]
        if request.no_seen or event.role == _DISLIKE:
            places.bar(context.shortlist, _named_item(views, event))
        elif request.no_purchased and is_purchase(requests, event):
            places.bar(context.shortlist, event.item)


@step
def catalog_allows(context: RankingContext, row: int) -> bool:
    """Return whether the item at a row, or an unlisted one for -1, is available and in the category."""
    catalog, category = context.catalog, context.filter.totals[0].category
    if row < 0:
        return bool(not catalog.used[0].only_listed and category == NO_KEY)
    item = catalog.items[row]
    return bool(item.available and (category == NO_KEY or has_term(catalog, item, category)))


@step
def _may_show(context: RankingContext, row: int, key: int, event: int) -> bool:
    """An unlisted item must also be vouched for, unless it comes from an `event` of this visitor."""
    return catalog_allows(context, row) and (row >= 0 or event >= 0 or is_vouched_for(context, key))


@step
def _group_of(context: RankingContext, row: int) -> int:
    if row < 0 or not context.catalog.items[row].category_count:
        return NO_KEY
    return int(context.catalog.terms[context.catalog.items[row].terms_at + 1])


@step
def _is_under_cap(context: RankingContext, group: int, cap: int) -> bool:
    state, taken = context.filter, 0
    for place in range(state.totals[0].checked if cap and group != NO_KEY else 0):
        taken += state.allowed[place] and state.groups[place] == group
    return not cap or taken < cap


@step
def has_room_for(context: RankingContext, task: Task, row: int) -> bool:
    """Return whether the category cap leaves room for the item at a row."""
    return _is_under_cap(context, _group_of(context, row), task.request.category_cap)


@step
def is_full(context: RankingContext, task: Task) -> bool:
    """Return whether a whole list can be made from the places checked so far."""
    return bool(context.filter.totals[0].eligible >= task.request.k)


@step
def _row_of(context: RankingContext, place: int) -> int:
    item, key = context.shortlist.items[place], context.shortlist.keys[place]
    return row_in_catalog(context, item) if item >= 0 else find(context.catalog.item_lookup, key)


@step
def _allow_new(context: RankingContext, task: Task) -> None:
    """Do what `filter_candidates` would with no catalogue, without a look at each item."""
    state, totals, size = context.filter, context.filter.totals[0], context.shortlist.size[0]
    for place in range(np.uint64(totals.checked), np.uint64(size)):
        state.rows[place], state.groups[place], state.allowed[place] = -1, NO_KEY, True
        state.boosts[place], state.novelty[place], state.reasons[place] = 0, 0, BY_SCORE
    totals.checked, totals.eligible = size, min(size, task.request.k)


@step
def filter_candidates(context: RankingContext, task: Task) -> None:
    """Decide for each place that was added since the last call whether it is allowed."""
    state, totals, request = context.filter, context.filter.totals[0], task.request
    new = range(totals.checked, context.shortlist.size[0])
    if not (context.catalog.used[0].items or context.catalog.used[0].only_listed or totals.category):
        _allow_new(context, task)
        return
    for place in new:
        state.rows[place] = _row_of(context, place)
        prefetch(context.catalog.items, state.rows[place])
    for place in new:
        row, event = wide(state.rows[place]), wide(context.shortlist.events[place])
        state.groups[place] = _group_of(context, row) if request.category_cap or request.diversity else NO_KEY
        state.allowed[place] = _may_show(context, row, context.shortlist.keys[place], event)
        state.boosts[place], state.novelty[place], state.reasons[place] = 0, 0, BY_SCORE
        if state.allowed[place] and totals.eligible < request.k:
            totals.eligible += _is_under_cap(context, state.groups[place], request.category_cap)
        totals.checked += 1


@step
def offer(context: RankingContext, task: Task, key: int, event: int, reason: int) -> int:
    """Add an item if it passes the filter. Return its place if it is there and allowed, or else ABSENT."""
    place = place_of(context.shortlist, key)
    if place == ABSENT:
        row = find(context.catalog.item_lookup, key)
        if not (_may_show(context, row, key, event) and has_room_for(context, task, row)):
            return ABSENT
        item, slot = find(context.vocabulary.items, key), slot_of(context.signals, key)
        place = places.add(context.shortlist, key, item, slot, event)
        filter_candidates(context, task)
        if place >= 0:
            context.filter.reasons[place] = reason
    return place if place >= 0 and context.filter.allowed[place] else ABSENT


@step
def boost(context: RankingContext, place: int, amount: float, reason: int) -> None:
    """Have the select stage put a place above all that have no boost."""
    if amount > context.filter.boosts[place]:
        context.filter.boosts[place], context.filter.reasons[place] = amount, reason
