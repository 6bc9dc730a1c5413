"""Decides whether an item that the catalogue does not list may be recommended.

Anyone can send clicks on an invented id under new visitor ids. So where the catalogue lists most of what is
clicked, an item outside it is shown only once regular visitors have clicked it.
"""

import numpy as np

from inference.shortlist.context import RankingContext, row_in_catalog
from streams.jit.hash_table import Lookup, find
from streams.jit.kernels import Flags, Record, Records, kernel, step
from streams.signals.counters import NO_SLOT, SLOW, slot_of

LEAST_REGULARS = 2  # who vouch for an unlisted item
COMPLETE_SHARE = 0.8  # below nine tenths, since it is measured on a sample and breaking news lowers it
_PRIOR = 2  # unlisted clicks or items added to each total, so that a handful proves nothing
_MOST_MEASURED = 1 << 16  # of the model's items, which are numbered from the most frequent
_SLOTS_PER_UPDATE = 4  # the live signals are measured again when that costs this many slots an update

COVERAGE = np.dtype(
    [
        ("listed", np.int64),  # the catalogue's size when it was measured
        ("due", np.int64),  # the number of updates at which to measure the live signals again
        ("by_model", np.bool_),
        ("by_signals", np.bool_),
    ],
    align=True,
)


def new_coverage() -> Records:
    return np.zeros(1, COVERAGE)


@step
def _is_most(listed: float, total: float) -> bool:
    return listed >= COMPLETE_SHARE * (total + _PRIOR)


@step
def _covers_model(context: RankingContext) -> bool:
    """Return whether the catalogue lists most of the training log's items, or of its regulars' clicks."""
    counts = context.model.regulars.counts[:_MOST_MEASURED]
    clicks = listed_clicks = listed_items = 0.0
    for item in range(len(counts)):
        listed = row_in_catalog(context, item) >= 0
        clicks += counts[item]
        listed_clicks += listed * counts[item]
        listed_items += listed
    return _is_most(listed_clicks, clicks) or _is_most(listed_items, float(len(counts)))


@step
def _covers_signals(context: RankingContext) -> bool:
    """The same for the live signals, of whose items only those with two visitors count."""
    state = context.signals.state[0]
    clicks = items = listed_clicks = listed_items = 0.0
    for item in context.signals.items[: state.used]:
        if item.confirmed or item.regulars:
            listed, count = (
                find(context.catalog.item_lookup, item.key) >= 0,
                item.regulars / state.gains[SLOW],
            )
            clicks += count
            items += item.confirmed
            listed_clicks += listed * count
            listed_items += listed * item.confirmed
    return _is_most(listed_clicks, clicks) or _is_most(listed_items, items)


@step
def update(context: RankingContext, coverage: Record) -> None:
    """Set the catalogue's `complete`. A catalogue with no available item is never complete."""
    used, state = context.catalog.used[0], context.signals.state[0]
    if used.available and coverage.listed != used.items:
        coverage.listed, coverage.due, coverage.by_model = used.items, 0, _covers_model(context)
    if used.available and not coverage.by_model and state.updates >= coverage.due:
        coverage.due = state.updates + state.used // _SLOTS_PER_UPDATE + 1
        coverage.by_signals = _covers_signals(context)
    used.complete = used.available > 0 and (coverage.by_model or coverage.by_signals)


@step
def is_vouched_for(context: RankingContext, key: int) -> bool:
    """Return whether an unlisted item may be shown to visitors who have not clicked it."""
    if not context.catalog.used[0].complete:
        return True
    item, slot = find(context.vocabulary.items, key), slot_of(context.signals, key)
    if item >= 0 and context.model.regulars.counts[item] >= LEAST_REGULARS:
        return True
    # The live count decays, so it need only be clearly above what one visitor fewer can give.
    least = (LEAST_REGULARS - 0.99) * context.signals.state[0].gains[SLOW]
    return bool(slot != NO_SLOT and context.signals.items[slot].regulars > least)


@kernel
def mark_trained_regulars(updates: Records, regulars: Flags, visitors: Lookup, erased: Lookup) -> None:
    """Mark the updates of the training log's regulars, whose stored state may be newer than their history."""
    for update in updates:
        if not update.regular:
            row = find(visitors, update.user)
            update.regular = row >= 0 and regulars[row] and find(erased, update.user) < 0
