"""Products that hardly anyone has clicked, and that share categories, tags or words with the current item."""

import numpy as np

from inference.catalog.index import has_term, items_with, newest_link, row_at
from inference.shortlist.context import RankingContext, Task
from inference.shortlist.filter import catalog_allows, offer
from inference.sources import source_index
from streams.jit.hash_table import ABSENT, expect, find
from streams.jit.kernels import Longs, step
from streams.jit.prefetch import prefetch
from streams.signals.counters import NO_SLOT, SLOW, slot_of

NEW_PRODUCTS = 4  # nominated
NEW_TERMS, NEW_LINKS = 10, 6  # terms of the current item, and newest items of each, that are looked at
MOST_CLICKS = 20  # a product with more is found through its own signals
LEAST_LIKENESS = 0.2

_SOURCE = source_index("new_similar")


@step
def _is_new(context: RankingContext, key: int) -> bool:
    if find(context.vocabulary.items, key) >= 0:
        return False
    slot, gain = slot_of(context.signals, key), context.signals.state[0].gains[SLOW]
    return bool(slot == NO_SLOT or context.signals.items[slot].trend[SLOW] < MOST_CLICKS * gain)


@step
def _find_newest(context: RankingContext, terms: Longs, out: Longs) -> None:
    """Fill `out` with the rows of each term's newest items. Walking in step overlaps cache misses."""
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
            link = out[number, depth]
            out[number, depth] = row = row_at(catalog, link) if link >= 0 else ABSENT
            expect(context.vocabulary.items, catalog.items[max(row, 0)].key)


@step
def _likeness(context: RankingContext, terms: Longs, row: int) -> float:
    """Return the share of `terms` that an item has, each weighted by its rarity."""
    catalog, shared, total = context.catalog, 0.0, 0.0
    for term in terms:
        count = items_with(catalog, term)
        rarity = np.log((1 + catalog.used[0].items) / count) if count > 1 else 0  # no other item can share it
        shared, total = shared + rarity * has_term(catalog, catalog.items[row], term), total + rarity
    return shared / total if shared >= LEAST_LIKENESS * total > 0 else 0.0


@step
def nominate(context: RankingContext, task: Task) -> None:
    catalog = context.catalog
    own = find(catalog.item_lookup, context.views.events[task.view_row.event].item)
    if own < 0:
        return
    current, taken = catalog.items[own], 0
    terms = catalog.terms[
        current.terms_at + 1 : current.terms_at + min(current.term_count - 1, NEW_TERMS + 1)
    ]
    _find_newest(context, terms, context.newest)
    for number in range(len(terms)):
        for row in context.newest[number, :NEW_LINKS]:
            if taken == NEW_PRODUCTS:
                return
            if row < 0 or row == own or not catalog_allows(context, row):
                continue
            key = catalog.items[row].key
            likeness = _likeness(context, terms, row) if _is_new(context, key) else 0.0
            if likeness:
                place = offer(context, task, key, -1, _SOURCE)
                if place >= 0 and not context.filter.novelty[place]:
                    context.filter.novelty[place] = likeness
                    taken += 1
