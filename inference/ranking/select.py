"""The select stage: the top k, after damping, boosts, category caps, diversity and new products' places."""

import numpy as np

from inference.shortlist.context import RankingContext, Task
from inference.sources import source_index, value_index
from streams.jit.kernels import Floats, Record, step
from streams.jit.strings import NO_KEY
from streams.jit.vectors import dot, select_best
from streams.signals.counters import NO_SLOT

NEW_PRODUCT_EVERY = 5  # places

_NEW_SIMILAR = source_index("new_similar")
_POPULARITY, _TREND, _SEARCH = map(value_index, ("popularity", "trend_12h", "search"))


@step
def _likeness(context: RankingContext, a: int, b: int) -> float:
    """Return 1 within a category, or else the cosine of two items' vectors where both have one."""
    items, slots, groups = context.shortlist.items, context.shortlist.slots, context.filter.groups
    if groups[a] != NO_KEY and groups[a] == groups[b]:
        return 1.0
    if items[a] >= 0 and items[b] >= 0:
        p, q = context.model.intent.targets[items[a]], context.model.intent.targets[items[b]]
    elif slots[a] != NO_SLOT and slots[b] != NO_SLOT:
        factors = len(context.visitor.intent)
        p, q = context.online.embeddings[slots[a], :factors], context.online.embeddings[slots[b], :factors]
    else:
        return 0.0
    return min(max(float(dot(p, q) / np.sqrt(dot(p, p) * dot(q, q) + 1e-12)), 0.0), 1.0)


@step
def _adjust(context: RankingContext, request: Record, scores: Floats) -> None:
    """Damp popular items, put boosted ones above all others, and score what is not allowed below 0."""
    state, values, boosted = context.filter, context.values, False
    for place in range(len(scores)):
        boosted |= state.boosts[place] > 0
    for place in range(len(scores)):
        if request.damping:
            share = max(values[_POPULARITY, place], values[_TREND, place])
            scores[place] /= (1 + 10_000 * share) ** request.damping
        if boosted:  # where others went after this search is as good as a title match
            scores[place] = (scores[place] + 2 * max(state.boosts[place], values[_SEARCH, place] > 0.1)) / 3
        if not state.allowed[place]:
            scores[place] = -1


@step
def _select_greedily(context: RankingContext, request: Record, scores: Floats) -> int:
    """Pick one item at a time, since each pick changes the scores or the eligibility of the rest."""
    state, best = context.filter, context.best
    for rank in range(request.k):
        chosen, top, for_new_product = -1, (-1.0, -1.0), (rank + 1) % NEW_PRODUCT_EVERY == 0
        for place in range(len(scores)):
            worth = (float(state.novelty[place]) * for_new_product, float(scores[place]))
            if state.allowed[place] and worth > top:
                chosen, top = place, worth
        if chosen < 0:
            return rank
        best[rank], state.allowed[chosen], group = chosen, False, state.groups[chosen]
        if top[0] > 0:
            scores[chosen], state.reasons[chosen] = scores[best[rank - 1]], _NEW_SIMILAR
        taken = 0
        for earlier in best[: rank + 1]:
            taken += group != NO_KEY and state.groups[earlier] == group
        for place in range(len(scores)):
            if taken and taken == request.category_cap and state.groups[place] == group:
                state.allowed[place] = False
            if request.diversity and state.allowed[place]:
                scores[place] *= 1 - 0.9 * request.diversity * _likeness(context, place, chosen)
    return int(request.k)


@step
def select_list(context: RankingContext, task: Task) -> int:
    """Fill `context.best` with the list's places, whose final scores fall, and return their number."""
    request, scores, any_new = task.request, context.scores[: context.shortlist.size[0]], False
    _adjust(context, request, scores)
    for place in range(len(scores)):
        any_new |= context.filter.novelty[place] > 0
    if any_new or request.diversity or request.category_cap:
        return _select_greedily(context, request, scores)
    size = select_best(scores, context.best[: request.k])
    while size and scores[context.best[size - 1]] < 0:
        size -= 1
    return size
