"""Boosts the items whose titles have at least half of the words of the visitor's search."""

from inference.catalog.index import has_term, items_with, newest_link, row_at
from inference.shortlist.context import RankingContext, Task
from inference.shortlist.filter import boost, offer
from inference.sources import source_index
from streams.jit.kernels import Longs, step
from streams.jit.strings import NO_KEY

MATCHES = 40  # nominated
SCANNED = 1000  # of the items that have the rarest word

_SOURCE = source_index("title_match")


@step
def _matched_share(context: RankingContext, row: int, words: Longs) -> float:
    found = total = 0
    for word in words:
        total += word != NO_KEY
        found += word != NO_KEY and row >= 0 and has_term(context.catalog, context.catalog.items[row], word)
    return found / total


@step
def nominate(context: RankingContext, task: Task) -> None:
    catalog, rarest, fewest = context.catalog, NO_KEY, 2**62
    for word in task.words:
        if word != NO_KEY and 0 < items_with(catalog, word) < fewest:
            rarest, fewest = word, items_with(catalog, word)
    if rarest == NO_KEY:
        return
    taken = 0
    for least in (1.0, 0.5):
        link = newest_link(catalog, rarest)
        for _ in range(SCANNED):
            if link < 0 or taken >= MATCHES:
                break
            row, link = row_at(catalog, link), catalog.older[link]
            if least <= _matched_share(context, row, task.words) < 2 * least:
                taken += offer(context, task, catalog.items[row].key, -1, _SOURCE) >= 0
    for place in range(context.shortlist.size[0]):
        share = _matched_share(context, context.filter.rows[place], task.words)
        boost(context, place, share if share >= 0.5 else 0, _SOURCE)
