"""What the ranking stages read and write: the model, the shared state, and one list's working arrays."""

from typing import NamedTuple

import numpy as np

from inference.catalog.index import CatalogIndex
from inference.model.hmm_filter import HmmFilter
from inference.model.online_embeddings import OnlineEmbeddings, number_of
from inference.model.parameters import Parameters
from inference.model.visitor import Visitor, Vocabulary
from inference.requests import RequestBatch
from inference.shortlist.places import Shortlist
from streams.jit.hash_table import Lookup, find
from streams.jit.kernels import Flags, Floats, Ints, Longs, Record, Records, step
from streams.signals.counters import Signals
from streams.visitors.views import Views

FILTER_TOTALS = np.dtype(
    [
        ("checked", np.int64),  # places that the filter has looked at
        ("eligible", np.int64),  # how many of them pass the filter and the caps, at most k
        ("category", np.int64),  # the term of the category that was asked for, or NO_KEY
    ]
)
# A scan has found `size` items before `position` in its source. It starts again when `stamp` changes.
SCAN = np.dtype([(name, np.int64) for name in ("stamp", "position", "size")])


class FilterState(NamedTuple):
    """What the filter knows about each place of the shortlist."""

    totals: Records  # FILTER_TOTALS (1,)
    rows: Ints  # in the catalogue, or -1
    allowed: Flags
    groups: Longs  # the item's first category if the request needs it, or NO_KEY
    boosts: Floats  # 0 to 1: how well it matches the search or the chosen categories
    novelty: Floats  # above 0 for a new product like the current item
    reasons: Ints  # the source that offered it, or BY_SCORE


class Reserve(NamedTuple):
    """Eligible items for filling short lists. They are found on demand, and kept for later lists."""

    scans: Records  # SCAN (3,): of the two rows of `popular`, and of `slots`
    popular: Ints  # (2, items), most popular first: the model's eligible items, and the unlisted of those
    slots: Ints  # of the eligible live items that the catalogue does not list
    has_slot: Flags  # by slot: whether it is in `slots`


class RankingContext(NamedTuple):
    # The batch.
    views: Views
    searches: Longs  # by event of the views, as from `search_keys`
    requests: RequestBatch
    # Shared by all models.
    signals: Signals
    catalog: CatalogIndex
    erased: Lookup  # of visitors
    # This model, and what is kept for it between lists.
    model: Parameters
    vocabulary: Vocabulary
    online: OnlineEmbeddings
    hmm_filter: HmmFilter
    coverage: Records  # COVERAGE (1,)
    reserve: Reserve
    # Filled anew for each list.
    visitor: Visitor
    recent_slots: Ints  # (EMBEDDED_EVENTS,): the live slots of the visitor's newest items, oldest first
    gains: Floats  # by half-life: what an update from the visitor's session weighs
    shortlist: Shortlist
    filter: FilterState
    values: Floats  # (VALUE_NAMES, places)
    inputs: Floats  # (the MLP's inputs, places)
    context_inputs: Floats  # (CONTEXT_FEATURES,)
    units: Floats  # (HIDDEN, places)
    scores: Floats  # (places,)
    best: Ints  # (MAX_TOP_K,): the selected places
    newest: Longs  # working space of `new_similar`
    slopes: Floats  # working space of `explain`


class Task(NamedTuple):
    """One list to make."""

    view_row: Record  # VIEW: the visitor. numba reserves the attribute `view`.
    request: Record  # REQUEST
    mode: Record  # MODE
    words: Longs  # (QUERY_WORDS,): the terms of the visitor's search, then NO_KEY


@step
def number_in_model(context: RankingContext, slot: int) -> int:
    """Return the model's number for a live item, or -1. From then on the item has an online embedding."""
    return number_of(context.online, context.model, context.vocabulary.items, context.signals, slot)


@step
def row_in_catalog(context: RankingContext, item: int) -> int:
    """Return the catalogue's row for one of the model's items, or -1."""
    card = context.vocabulary.cards[item]
    if card.catalog_row < 0:
        card.catalog_row = find(context.catalog.item_lookup, card.key)
    return int(card.catalog_row)
