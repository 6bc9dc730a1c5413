"""Fills a shortlist until a whole list can be made from it, or no eligible item is left.

Each source here holds only items that some list could show. So the work for one list depends on its length
and on what it bars, and not on how much of the catalogue is sold out or in a full category.
"""

from typing import NamedTuple

import numpy as np

from inference import sources as f
from inference.catalog.index import newest_link, row_at
from inference.settings import MAX_TOP_K
from inference.shortlist.context import RankingContext, row_in_catalog
from inference.shortlist.coverage import is_vouched_for
from inference.shortlist.filter import BY_SOURCE, FilterState, has_room_for, leader_key, offer
from streams.jit.hash_table import ABSENT, find
from streams.jit.kernels import Flags, Ints, Record, Records, step
from streams.jit.strings import NO_KEY
from streams.signals.counters import SLOTS_PER_TOUCHED, SLOW
from streams.visitors.views import Views

MOST_POPULAR = 20_000  # available popular items that are tried before the catalogue's
MOST_POPULAR_UNDER_CAP = 1000  # with too few categories no list fills, and every one would try them all
SMALL_CATEGORY = MAX_TOP_K  # a category with no more available items is scored whole

_SHOWN, _UNLISTED, _LIVE = range(3)

# `size` items have been found up to `position` in a source. They hold while `stamp` is unchanged.
SCAN = np.dtype([(name, np.int64) for name in ("stamp", "position", "size")])


class Reserve(NamedTuple):
    """Eligible items outside the catalogue's chains. They are found on demand, and kept for later lists."""

    scans: Records  # SCAN, by _SHOWN, _UNLISTED and _LIVE
    popular: (
        Ints  # (2, items), most popular first: the model's items that may be shown; the unlisted of those
    )
    slots: Ints  # of the unlisted live items that may be shown
    has_slot: Flags  # by slot: whether it is in `slots`


def new_reserve(items: int, slots: int) -> Reserve:
    return Reserve(
        np.zeros(3, SCAN),
        np.empty((2, items), np.int32),
        np.empty(slots, np.int32),
        np.zeros(slots, np.bool_),
    )


@step
def _is_full(verdicts: FilterState, request: Record) -> bool:
    return bool(verdicts.counts[1] >= request.k)


@step
def _popular_key(context: RankingContext, reserve: Reserve, kind: int, rank: int) -> int:
    """Return the key at a rank of `reserve.popular[kind]`, or NO_KEY beyond its end."""
    scan, used, popular = reserve.scans[kind], context.catalog.used[0], context.model.candidates.popular
    stamp = 2 * (used.revision if kind == _SHOWN else used.items) + used.complete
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
        return leader_key(context, item.ref)
    return NO_KEY


@step
def _find_live(context: RankingContext, reserve: Reserve) -> None:
    """Add to `reserve.slots` those that were touched since the last call; after many touches, look at all."""
    scan, signals, state = reserve.scans[_LIVE], context.signals, context.signals.state[0]
    complete, touches = context.catalog.used[0].complete, state.touches - scan.position
    everything = scan.stamp != complete or touches > state.used // SLOTS_PER_TOUCHED
    for turn in range(state.used if everything else touches):
        slot = turn if everything else signals.touched[(state.touches - turn) % len(signals.touched)]
        if not reserve.has_slot[slot] and _unlisted_live_key(context, slot) != NO_KEY:
            reserve.slots[scan.size], reserve.has_slot[slot] = slot, True
            scan.size += 1
    scan.stamp, scan.position = complete, state.touches


@step
def _add_live(context: RankingContext, verdicts: FilterState, reserve: Reserve, request: Record) -> None:
    """Offer unlisted live items, and drop from the reserve those that may no longer be shown."""
    _find_live(context, reserve)
    scan, at = reserve.scans[_LIVE], 0
    while at < scan.size and not _is_full(verdicts, request):
        key = _unlisted_live_key(context, np.int64(reserve.slots[at]))  # type: ignore[arg-type]
        if key == NO_KEY:
            scan.size -= 1
            reserve.has_slot[reserve.slots[at]] = False
            reserve.slots[at] = reserve.slots[scan.size]
        else:
            offer(context, verdicts, request, key, -1, f.TRENDING)
            at += 1


@step
def _add_popular(
    context: RankingContext, verdicts: FilterState, reserve: Reserve, request: Record, kind: int, most: int
) -> None:
    for rank in range(most):
        key = NO_KEY if _is_full(verdicts, request) else _popular_key(context, reserve, kind, rank)
        if key == NO_KEY:
            return
        offer(context, verdicts, request, key, -1, BY_SOURCE)


@step
def _add_listed(context: RankingContext, verdicts: FilterState, request: Record, whole: bool) -> None:
    """Offer the newest available items that the list could take; under a category cap, group by group."""
    catalog = context.catalog
    for group in range(catalog.used[0].groups if request.category_cap else 1):
        if request.category_cap:
            link = catalog.chains[catalog.groups[group]].newest
        else:
            link = newest_link(catalog, verdicts.counts[2] or verdicts.everything[0])
        while link != ABSENT and has_room_for(context, verdicts, request, row_at(catalog, link)):
            if _is_full(verdicts, request) and not whole:
                return
            key = catalog.items[row_at(catalog, link)].key
            reason = BY_SOURCE if whole and find(context.vocabulary.items, key) >= 0 else f.IN_CATALOG
            offer(context, verdicts, request, key, -1, reason)
            link = catalog.older[link]


@step
def _asks_for_small_category(context: RankingContext, verdicts: FilterState) -> bool:
    if verdicts.counts[2] == NO_KEY:
        return False
    place = find(context.catalog.term_lookup, verdicts.counts[2])
    return bool(place == ABSENT or context.catalog.chains[place].available <= SMALL_CATEGORY)


@step
def fill_up(
    context: RankingContext,
    verdicts: FilterState,
    reserve: Reserve,
    views: Views,
    view: Record,
    request: Record,
    live: bool,
) -> None:
    """Go down the trending, popular, own, listed and unlisted items until a whole list can be made."""
    trending = live and context.model.network.heard[f.SOURCE_OF[f.TREND]]
    for ref in context.signals.leader_refs[SLOW]:
        if _is_full(verdicts, request) or not trending:
            break
        offer(context, verdicts, request, leader_key(context, ref), -1, BY_SOURCE)
    if _is_full(verdicts, request):
        return
    whole = _asks_for_small_category(context, verdicts)
    if not whole:
        most = MOST_POPULAR_UNDER_CAP if request.category_cap else MOST_POPULAR
        _add_popular(context, verdicts, reserve, request, _SHOWN, most)
    for event in views.kept[view.start : view.end][::-1]:
        if _is_full(verdicts, request):
            return
        offer(context, verdicts, request, views.events[event].item, np.int64(event), f.RECENTLY_SEEN)  # type: ignore[arg-type]
    _add_listed(context, verdicts, request, whole)
    if verdicts.counts[2] == NO_KEY and not context.catalog.used[0].only_listed:
        _add_popular(context, verdicts, reserve, request, _UNLISTED, len(context.model.candidates.popular))
        if trending and not _is_full(verdicts, request):
            _add_live(context, verdicts, reserve, request)
