"""Prefetches what the next rows of a batch will read, while this one is ranked. It changes no result."""

from inference.shortlist.context import RankingContext
from streams.jit.hash_table import expect, find
from streams.jit.kernels import step
from streams.jit.prefetch import prefetch
from streams.signals.counters import expect_slot


@step
def look_ahead(context: RankingContext, row: int) -> None:
    """Prefetch hash-table slots for the row after next, and for the next row what those slots point to."""
    model, vocabulary, views, last = (
        context.model,
        context.vocabulary,
        context.views,
        len(context.views.rows) - 1,
    )
    far, near = views.rows[min(row + 2, last)], views.rows[min(row + 1, last)]
    expect(vocabulary.items, views.events[far.event].item)
    expect(context.catalog.item_lookup, views.events[far.event].item)
    expect(vocabulary.visitors, far.user)

    key = views.events[near.event].item
    expect_slot(context.signals, key)
    prefetch(context.catalog.items, find(context.catalog.item_lookup, key))
    prefetch(model.taste.visitors, find(vocabulary.visitors, near.user))
    item = find(vocabulary.items, key)
    prefetch(model.intent.contexts, item)
    prefetch(model.intent.targets, item)
    prefetch(model.taste.items, item)
    prefetch(model.hmm.emissions, item)
    prefetch(model.candidates.neighbours, item)
