"""Boosts items of the categories that a request names as interests: trending, then popular, then newest."""

from inference.catalog.index import has_term, newest_link, row_at
from inference.shortlist.context import RankingContext, Task
from inference.shortlist.filter import boost, offer
from inference.shortlist.live_items import key_of_live
from inference.sources import source_index
from streams.jit.hash_table import find
from streams.jit.kernels import step
from streams.signals.counters import SLOW

SCANNED = 400  # items of each of the three orders

_SOURCE = source_index("chosen_category")


@step
def nominate(context: RankingContext, task: Task) -> None:
    catalog, request = context.catalog, task.request
    leaders, popular = context.signals.leader_refs[SLOW], context.model.candidates.popular
    categories = context.requests.keys[request.first + 1 + request.excluded :][: request.interests]
    for category in categories:
        wanted, link = request.k // len(categories) + 2, newest_link(catalog, category)
        for turn in range(3 * SCANNED if link >= 0 else 0):
            order, rank, row = turn // SCANNED, turn % SCANNED, -1
            if order == 0 and rank < len(leaders):
                row = find(catalog.item_lookup, key_of_live(context, leaders[rank]))
            elif order == 1 and rank < len(popular):
                row = find(catalog.item_lookup, context.vocabulary.cards[popular[rank]].key)
            elif order == 2 and link >= 0:
                row, link = row_at(catalog, link), catalog.older[link]
            if row >= 0 and has_term(catalog, catalog.items[row], category):
                place = offer(context, task, catalog.items[row].key, -1, _SOURCE)
                if place >= 0:
                    boost(context, place, 1.0, _SOURCE)
                    wanted -= 1
            if not wanted:
                break
