"""Candidates from the catalogue: matches of a search or of chosen categories, and new products."""

import numpy as np

from inference import sources as f
from inference.catalog.index import has_term, items_with, newest_link, row_at
from inference.requests import RequestBatch
from inference.shortlist.context import RankingContext
from inference.shortlist.filter import NEW_LINKS, NEW_TERMS, FilterState, admits, leader_key, offer
from streams.jit.hash_table import ABSENT, expect, find
from streams.jit.kernels import Longs, Record, step
from streams.jit.prefetch import prefetch
from streams.jit.strings import NO_KEY
from streams.signals.counters import NO_SLOT, SLOW, slot_of
from streams.visitors.views import Views

MATCHES = 40  # nominated for a search
MATCH_LINKS = 1000  # of the rarest word's items, looked through for them
STEERING_RANKS = 400  # of trending and of popular items, looked through for the chosen categories
NEW_PRODUCTS = 4  # nominated
NEW_TOUCHES = 20  # a product with more stands on its own signals
LEAST_LIKENESS = 0.2


@step
def _share_of(context: RankingContext, row: int, terms: Longs) -> float:
    """Return the share of `terms`, which may end in NO_KEY, that an item has."""
    found = total = 0
    for term in terms:
        total += term != NO_KEY
        found += term != NO_KEY and row >= 0 and has_term(context.catalog, context.catalog.items[row], term)
    return found / total


@step
def _boost(verdicts: FilterState, place: int, boost: float, reason: int) -> None:
    if boost > verdicts.boosts[place]:
        verdicts.boosts[place], verdicts.reasons[place] = boost, reason


@step
def add_matches(context: RankingContext, verdicts: FilterState, request: Record, words: Longs) -> None:
    """Put first the items whose titles have at least half of a search's words."""
    catalog, rarest, fewest = context.catalog, NO_KEY, 2**62
    for word in words:
        if 0 < items_with(catalog, word) < fewest:
            rarest, fewest = word, items_with(catalog, word)
    if rarest == NO_KEY:
        return
    taken = 0
    for least in (1.0, 0.5):
        link = newest_link(catalog, rarest)
        for _ in range(MATCH_LINKS):
            if link < 0 or taken >= MATCHES:
                break
            row, link = row_at(catalog, link), catalog.older[link]
            if least <= _share_of(context, row, words) < 2 * least:
                taken += offer(context, verdicts, request, catalog.items[row].key, -1, f.TITLE_MATCH) >= 0
    for place in range(context.shortlist.size[0]):
        share = _share_of(context, verdicts.rows[place], words)
        _boost(verdicts, place, share if share >= 0.5 else 0, f.TITLE_MATCH)


@step
def add_chosen(
    context: RankingContext, verdicts: FilterState, requests: RequestBatch, request: Record
) -> None:
    """Put first the items of the chosen categories: trending ones, then popular, then the newest."""
    catalog, leaders, popular = (
        context.catalog,
        context.signals.leader_refs[SLOW],
        context.model.candidates.popular,
    )
    categories = requests.keys[request.first + 1 + request.excluded :][: request.interests]
    for category in categories:
        wanted, link = request.k // len(categories) + 2, newest_link(catalog, category)
        for turn in range(3 * STEERING_RANKS if link >= 0 else 0):
            source, rank, row = turn // STEERING_RANKS, turn % STEERING_RANKS, -1
            if source == 0 and rank < len(leaders):
                row = find(catalog.item_lookup, leader_key(context, leaders[rank]))
            elif source == 1 and rank < len(popular):
                row = find(catalog.item_lookup, context.vocabulary.cards[popular[rank]].key)
            elif source == 2 and link >= 0:
                row, link = row_at(catalog, link), catalog.older[link]
            if row >= 0 and has_term(catalog, catalog.items[row], category):
                place = offer(context, verdicts, request, catalog.items[row].key, -1, f.CHOSEN_CATEGORY)
                if place >= 0:
                    _boost(verdicts, place, 1.0, f.CHOSEN_CATEGORY)
                    wanted -= 1
            if not wanted:
                break


@step
def _is_new(context: RankingContext, key: int) -> bool:
    if find(context.vocabulary.items, key) >= 0:
        return False
    slot, gain = slot_of(context.signals, key), context.signals.state[0].gains[SLOW]
    return bool(slot == NO_SLOT or context.signals.items[slot].trend[SLOW] < NEW_TOUCHES * gain)


@step
def _find_newest(context: RankingContext, terms: Longs, out: Longs) -> None:
    """Fill `out` with the rows of each term's newest items. The chains go in step, so their waits overlap."""
    catalog = context.catalog
    for term in terms:
        expect(catalog.term_lookup, term)
    for number in range(len(terms)):
        out[number, 0] = newest_link(catalog, terms[number])
    for depth in range(NEW_LINKS):
        for number in range(len(terms)):
            link = out[number, depth]
            out[number, depth + 1] = catalog.older[link] if link >= 0 else ABSENT
            prefetch(catalog.items, catalog.owners[max(link, 0)])
    for number in range(len(terms)):
        for depth in range(NEW_LINKS):
            out[number, depth] = row = (
                row_at(catalog, out[number, depth]) if out[number, depth] >= 0 else ABSENT
            )
            expect(context.vocabulary.items, catalog.items[max(row, 0)].key)


@step
def add_new_products(
    context: RankingContext, verdicts: FilterState, views: Views, view: Record, request: Record
) -> None:
    """Nominate products that hardly anyone has clicked, if they share enough of the current item's terms.

    A term counts by its rarity. The newest products of each term are looked at, so each has its turn.
    """
    catalog = context.catalog
    own = find(catalog.item_lookup, views.events[view.event].item)
    if own < 0:
        return
    current, taken = catalog.items[own], 0
    terms = catalog.terms[
        current.terms_at + 1 : current.terms_at + min(current.term_count - 1, NEW_TERMS + 1)
    ]
    _find_newest(context, terms, verdicts.newest)
    for number in range(len(terms)):
        for row in verdicts.newest[number, :NEW_LINKS]:
            if taken == NEW_PRODUCTS:
                return
            if (
                row < 0
                or row == own
                or not (admits(context, verdicts, row) and _is_new(context, catalog.items[row].key))
            ):
                continue
            shared = total = 0.0
            for other in terms:
                count = items_with(catalog, other)
                rarity = (
                    np.log((1 + catalog.used[0].items) / count) if count > 1 else 0
                )  # a term of its own says nothing
                shared, total = shared + rarity * has_term(catalog, catalog.items[row], other), total + rarity
            if shared >= LEAST_LIKENESS * total > 0:
                place = offer(context, verdicts, request, catalog.items[row].key, -1, f.NEW_SIMILAR)
                if place >= 0 and not verdicts.novelty[place]:
                    verdicts.novelty[place] = shared / total
                    taken += 1
