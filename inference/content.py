"""Candidates from the catalogue: matches of a search or of chosen categories, and new products."""

import numpy as np

from inference import features as f
from inference.asks import Asks
from inference.catalog import has_term, items_with, newest_link, row_at
from inference.live import Scene
from inference.rules import NEW_LINKS, NEW_TERMS, Verdicts, admits, leader_key, offer
from streams.kernels import Longs, Record, step
from streams.lookup import ABSENT, expect, find
from streams.prefetch import prefetch
from streams.signals import NO_SLOT, SLOW, slot_of
from streams.texts import NO_KEY
from streams.views import Views

MATCHES = 40  # nominated for a search
MATCH_LINKS = 1000  # of the rarest word's items, looked through for them
STEERING_RANKS = 400  # of trending and of popular items, looked through for the chosen categories
NEW_PRODUCTS = 4  # nominated
NEW_TOUCHES = 20  # a product with more stands on its own signals
LEAST_LIKENESS = 0.2


@step
def _share_of(scene: Scene, row: int, terms: Longs) -> float:
    """Return the share of `terms`, which may end in NO_KEY, that an item has."""
    found = total = 0
    for term in terms:
        total += term != NO_KEY
        found += term != NO_KEY and row >= 0 and has_term(scene.shelves, scene.shelves.items[row], term)
    return found / total


@step
def _boost(verdicts: Verdicts, place: int, boost: float, reason: int) -> None:
    if boost > verdicts.boosts[place]:
        verdicts.boosts[place], verdicts.reasons[place] = boost, reason


@step
def add_matches(scene: Scene, verdicts: Verdicts, ask: Record, words: Longs) -> None:
    """Put first the items whose titles have at least half of a search's words."""
    shelves, rarest, fewest = scene.shelves, NO_KEY, 2**62
    for word in words:
        if 0 < items_with(shelves, word) < fewest:
            rarest, fewest = word, items_with(shelves, word)
    if rarest == NO_KEY:
        return
    taken = 0
    for least in (1.0, 0.5):
        link = newest_link(shelves, rarest)
        for _ in range(MATCH_LINKS):
            if link < 0 or taken >= MATCHES:
                break
            row, link = row_at(shelves, link), shelves.older[link]
            if least <= _share_of(scene, row, words) < 2 * least:
                taken += offer(scene, verdicts, ask, shelves.items[row].key, -1, f.TITLE_MATCH) >= 0
    for place in range(scene.shortlist.size[0]):
        share = _share_of(scene, verdicts.rows[place], words)
        _boost(verdicts, place, share if share >= 0.5 else 0, f.TITLE_MATCH)


@step
def add_chosen(scene: Scene, verdicts: Verdicts, asks: Asks, ask: Record) -> None:
    """Put first the items of the chosen categories: trending ones, then popular, then the newest."""
    shelves, leaders, popular = scene.shelves, scene.signals.leader_refs[SLOW], scene.model.candidates.popular
    categories = asks.keys[ask.first + 1 + ask.excluded :][: ask.interests]
    for category in categories:
        wanted, link = ask.k // len(categories) + 2, newest_link(shelves, category)
        for turn in range(3 * STEERING_RANKS if link >= 0 else 0):
            source, rank, row = turn // STEERING_RANKS, turn % STEERING_RANKS, -1
            if source == 0 and rank < len(leaders):
                row = find(shelves.item_lookup, leader_key(scene, leaders[rank]))
            elif source == 1 and rank < len(popular):
                row = find(shelves.item_lookup, scene.vocabulary.cards[popular[rank]].key)
            elif source == 2 and link >= 0:
                row, link = row_at(shelves, link), shelves.older[link]
            if row >= 0 and has_term(shelves, shelves.items[row], category):
                place = offer(scene, verdicts, ask, shelves.items[row].key, -1, f.CHOSEN_CATEGORY)
                if place >= 0:
                    _boost(verdicts, place, 1.0, f.CHOSEN_CATEGORY)
                    wanted -= 1
            if not wanted:
                break


@step
def _is_new(scene: Scene, key: int) -> bool:
    if find(scene.vocabulary.items, key) >= 0:
        return False
    slot, gain = slot_of(scene.signals, key), scene.signals.state[0].gains[SLOW]
    return bool(slot == NO_SLOT or scene.signals.items[slot].trend[SLOW] < NEW_TOUCHES * gain)


@step
def _find_newest(scene: Scene, terms: Longs, out: Longs) -> None:
    """Fill `out` with the rows of each term's newest items. The chains go in step, so their waits overlap."""
    shelves = scene.shelves
    for term in terms:
        expect(shelves.term_lookup, term)
    for number in range(len(terms)):
        out[number, 0] = newest_link(shelves, terms[number])
    for depth in range(NEW_LINKS):
        for number in range(len(terms)):
            link = out[number, depth]
            out[number, depth + 1] = shelves.older[link] if link >= 0 else ABSENT
            prefetch(shelves.items, shelves.owners[max(link, 0)])
    for number in range(len(terms)):
        for depth in range(NEW_LINKS):
            out[number, depth] = row = (
                row_at(shelves, out[number, depth]) if out[number, depth] >= 0 else ABSENT
            )
            expect(scene.vocabulary.items, shelves.items[max(row, 0)].key)


@step
def add_new_products(scene: Scene, verdicts: Verdicts, views: Views, view: Record, ask: Record) -> None:
    """Nominate products that hardly anyone has clicked, if they share enough of the current item's terms.

    A term counts by its rarity. The newest products of each term are looked at, so each has its turn.
    """
    shelves = scene.shelves
    own = find(shelves.item_lookup, views.events[view.event].item)
    if own < 0:
        return
    current, taken = shelves.items[own], 0
    terms = shelves.terms[
        current.terms_at + 1 : current.terms_at + min(current.term_count - 1, NEW_TERMS + 1)
    ]
    _find_newest(scene, terms, verdicts.newest)
    for number in range(len(terms)):
        for row in verdicts.newest[number, :NEW_LINKS]:
            if taken == NEW_PRODUCTS:
                return
            if (
                row < 0
                or row == own
                or not (admits(scene, verdicts, row) and _is_new(scene, shelves.items[row].key))
            ):
                continue
            shared = total = 0.0
            for other in terms:
                count = items_with(shelves, other)
                rarity = (
                    np.log((1 + shelves.used[0].items) / count) if count > 1 else 0
                )  # a term of its own says nothing
                shared, total = shared + rarity * has_term(shelves, shelves.items[row], other), total + rarity
            if shared >= LEAST_LIKENESS * total > 0:
                place = offer(scene, verdicts, ask, shelves.items[row].key, -1, f.NEW_SIMILAR)
                if place >= 0 and not verdicts.novelty[place]:
                    verdicts.novelty[place] = shared / total
                    taken += 1
