"""Finished lists, as arrays."""

from typing import NamedTuple

from inference.shortlist.context import RankingContext
from streams.jit.kernels import Bytes, Floats, Ints, Longs, step
from streams.jit.strings import Texts
from streams.signals.counters import TEXT_BYTES

IN_MODEL, IN_VIEWS, IN_SIGNALS, IN_CATALOG = range(4)  # the text that holds an item's id


class Lists(NamedTuple):
    """One list for each view, best first. Beyond a row's size, its cells are zero."""

    keys: Longs  # (rows, k)
    scores: Floats  # (rows, k), in [0, 1]
    reasons: Bytes  # (rows, k): an index into REASONS
    behind: Ints  # (rows, k): the event of the views that led to the item, or -1
    sizes: Ints  # (rows,)
    names: Ints  # (rows, k, 3): the text that holds the item's id, and its start and end there
    item_ids: Texts  # the model's
    live_text: Bytes  # valid until the signals have learned another batch
    catalog_text: Bytes


@step
def store_list(context: RankingContext, best: Ints, out: Lists, row: int) -> None:
    shortlist, out.sizes[row] = context.shortlist, len(best)
    for rank, place in enumerate(best):
        out.keys[row, rank], out.scores[row, rank] = shortlist.keys[place], context.scores[place]
        name = out.names[row, rank]
        if shortlist.items[place] >= 0:
            card = context.vocabulary.cards[shortlist.items[place]]
            name[0], name[1], name[2] = IN_MODEL, card.id_start, card.id_end
        elif context.filter.rows[place] >= 0:
            listed = context.catalog.items[context.filter.rows[place]]
            name[0], name[1], name[2] = IN_CATALOG, listed.text_at, listed.text_at + listed.id_size
        elif shortlist.events[place] >= 0:
            event = context.views.events[shortlist.events[place]]
            name[0], name[1], name[2] = IN_VIEWS, event.item_at, event.item_at + event.item_size
        else:
            live = context.signals.items[shortlist.slots[place]]
            name[0], name[1] = IN_SIGNALS, live.text_at % TEXT_BYTES
            name[2] = name[1] + live.text_size
