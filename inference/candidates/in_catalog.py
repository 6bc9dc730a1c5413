"""The last resort: adds items until a whole list can be made, or no eligible item is left.

Each sequence that is read here holds only items that some list could show. So the work for a list depends on
its length and its exclusions, and not on how much of the catalogue is sold out or in a full category.
"""

import numpy as np

from inference.catalog.index import newest_link, row_at
from inference.settings import MAX_TOP_K
from inference.shortlist.context import SCAN, RankingContext, Reserve, Task, row_in_catalog
from inference.shortlist.coverage import is_vouched_for
from inference.shortlist.filter import BY_SCORE, has_room_for, is_full, offer
from inference.shortlist.live_items import key_of_live
from inference.sources import source_index
from streams.jit.hash_table import ABSENT, find
from streams.jit.kernels import step, wide
from streams.jit.strings import NO_KEY
from streams.signals.counters import SLOTS_PER_LATEST, SLOW

MOST_POPULAR = 20_000  # available popular items that are tried before the catalogue's
MOST_POPULAR_UNDER_CAP = 1000  # with too few categories no list fills, and every one would try them all
SMALL_CATEGORY = MAX_TOP_K  # a category with no more available items is scored whole

_SOURCE, _TRENDING, _RECENTLY_SEEN = map(source_index, ("in_catalog", "trending", "recently_seen"))
_SHOWN, _UNLISTED, _LIVE = range(3)  # the reserve's scans


def new_reserve(items: int, slots: int) -> Reserve:
    return Reserve(
        np.zeros(3, SCAN),
        np.empty((2, items), np.int32),
        np.empty(slots, np.int32),
        np.zeros(slots, np.bool_),
    )


@step
def _popular_key(context: RankingContext, kind: int, rank: int) -> int:
    """Return the key at a rank of `reserve.popular[kind]`, or NO_KEY beyond its end."""
    reserve, used, popular = context.reserve, context.catalog.used[0], context.model.candidates.popular
    scan, stamp = reserve.scans[kind], 2 * (used.revision if kind == _SHOWN else used.items) + used.complete
    if scan.stamp != stamp:
        scan.stamp, scan.position, scan.size = stamp, 0, 0
    while scan.size <= rank and scan.position < len(popular):
        item = popular[scan.position]
        row = row_in_catalog(context, item)
        if row >= 0:
            shown = kind == _SHOWN and context.catalog.items[row].available != 0
        else:
            shown = not used.only_listed and is_vouched_for(context, context.vocabulary.cards[item].key)
        reserve.popular[kind, scan.size] = item
        scan.position, scan.size = scan.position + 1, scan.size + shown
    return int(context.vocabulary.cards[reserve.popular[kind, rank]].key) if rank < scan.size else NO_KEY


@step
def _unlisted_live_key(context: RankingContext, slot: int) -> int:
    """Return the key in a slot if its item is unlisted and may be shown, or NO_KEY."""
    item = context.signals.items[slot]
    if (
        item.confirmed
        and find(context.catalog.item_lookup, item.key) < 0
        and is_vouched_for(context, item.key)
    ):
        return key_of_live(context, item.ref)
    return NO_KEY


@step
def _find_live(context: RankingContext) -> None:
    """Add to `reserve.slots` those that were updated since the last call; after many updates, look at all."""
    reserve, signals, state = context.reserve, context.signals, context.signals.state[0]
    scan, complete = reserve.scans[_LIVE], context.catalog.used[0].complete
    updates = state.updates - scan.position
    everything = scan.stamp != complete or updates > state.used // SLOTS_PER_LATEST
    for turn in range(state.used if everything else updates):
        slot = turn if everything else signals.latest[(state.updates - turn) % len(signals.latest)]
        if not reserve.has_slot[slot] and _unlisted_live_key(context, slot) != NO_KEY:
            reserve.slots[scan.size], reserve.has_slot[slot] = slot, True
            scan.size += 1
    scan.stamp, scan.position = complete, state.updates


@step
def _add_live(context: RankingContext, task: Task) -> None:
    """Offer unlisted live items, and drop from the reserve those that may no longer be shown."""
    _find_live(context)
    reserve, scan, at = context.reserve, context.reserve.scans[_LIVE], 0
    while at < scan.size and not is_full(context, task):
        key = _unlisted_live_key(context, wide(reserve.slots[at]))
        if key == NO_KEY:
            scan.size -= 1
            reserve.has_slot[reserve.slots[at]] = False
            reserve.slots[at] = reserve.slots[scan.size]
        else:
            offer(context, task, key, -1, _TRENDING)
            at += 1


@step
def _add_popular(context: RankingContext, task: Task, kind: int, most: int) -> None:
    for rank in range(most):
        key = NO_KEY if is_full(context, task) else _popular_key(context, kind, rank)
        if key == NO_KEY:
            return
        offer(context, task, key, -1, BY_SCORE)


@step
def _add_listed(context: RankingContext, task: Task, whole: bool) -> None:
    """Offer the newest available items that the list could take; under a category cap, group by group."""
    catalog, capped = context.catalog, task.request.category_cap
    for group in range(catalog.used[0].groups if capped else 1):
        if capped:
            link = catalog.chains[catalog.groups[group]].newest
        else:
            link = newest_link(catalog, context.filter.totals[0].category or catalog.used[0].everything)
        while link != ABSENT and has_room_for(context, task, row_at(catalog, link)):
            if is_full(context, task) and not whole:
                return
            key = catalog.items[row_at(catalog, link)].key
            offer(
                context,
                task,
                key,
                -1,
                BY_SCORE if whole and find(context.vocabulary.items, key) >= 0 else _SOURCE,
            )
            link = catalog.older[link]


@step
def _asks_for_small_category(context: RankingContext) -> bool:
    category = context.filter.totals[0].category
    if category == NO_KEY:
        return False
    place = find(context.catalog.term_lookup, category)
    return bool(place == ABSENT or context.catalog.chains[place].available <= SMALL_CATEGORY)


@step
def nominate(context: RankingContext, task: Task) -> None:
    """Go down the trending, popular, own, listed and unlisted items until a whole list can be made."""
    views, trending = context.views, task.mode.enabled[_TRENDING]
    for ref in context.signals.leader_refs[SLOW]:
        if is_full(context, task) or not trending:
            break
        offer(context, task, key_of_live(context, ref), -1, BY_SCORE)
    if is_full(context, task):
        return
    whole = _asks_for_small_category(context)
    if not whole:
        _add_popular(
            context, task, _SHOWN, MOST_POPULAR_UNDER_CAP if task.request.category_cap else MOST_POPULAR
        )
    for event in views.kept[task.view_row.start : task.view_row.end][::-1]:
        if is_full(context, task):
            return
        offer(context, task, views.events[event].item, wide(event), _RECENTLY_SEEN)
    _add_listed(context, task, whole)
    if context.filter.totals[0].category == NO_KEY and not context.catalog.used[0].only_listed:
        _add_popular(context, task, _UNLISTED, len(context.model.candidates.popular))
        if trending and not is_full(context, task):
            _add_live(context, task)
