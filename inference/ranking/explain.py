"""The explain stage: which source earned each item its place, and which of the visitor's events led to it."""

import numpy as np

from inference.model.factors import CONTEXT_DECAY, CONTEXT_EVENTS
from inference.model.mlp import HIDDEN, padded
from inference.ranking.features import prior_share
from inference.ranking.score import weighted_term
from inference.shortlist.context import RankingContext, Task
from inference.shortlist.filter import BY_SCORE
from inference.sources import INPUTS, SOURCE_OF, SOURCES, source_index, value_index
from streams.jit.kernels import Bytes, Ints, Record, step, vector_step, wide
from streams.jit.vectors import dot, product

_SOURCES = len(SOURCES)
SLOPES_SHAPE = (8, max(INPUTS, HIDDEN, _SOURCES))

_OFTEN_NEXT, _LIKELY_INTEREST, _POPULAR, _TRENDING, _NEW_SIMILAR = map(
    source_index, ("often_next", "likely_interest", "popular", "trending", "new_similar")
)
_CLICKED_NEXT, _SEEN_TOGETHER, _SIMILAR_VISITORS, _TRENDING_IN_INTEREST = map(
    source_index, ("clicked_next", "seen_together", "similar_visitors", "trending_in_interest")
)
_NEXT_AGE, _TOGETHER_AGE = value_index("next_age"), value_index("together_age")


@step
def explain_list(context: RankingContext, task: Task, best: Ints, reasons: Bytes, events: Ints) -> None:
    """Fill in the reason for each of the `best` places, and the event behind it or -1."""
    if task.mode.uses_mlp:
        _attribute_logits(context, best, reasons)
    for rank, place in enumerate(best):
        if not task.mode.uses_mlp:
            reasons[rank] = _largest_source(context, task.mode, place)
        reasons[rank] = _supported_reason(context, task.view_row, place, wide(reasons[rank]))
        if context.filter.reasons[place] != BY_SCORE:
            reasons[rank] = context.filter.reasons[place]
        events[rank] = _event_behind(context, task.view_row, place, reasons[rank])


@vector_step
def _attribute_logits(context: RankingContext, best: Ints, reasons: Bytes) -> None:
    """Name for each place the source that raised its logit most above the shortlist's mean.

    An input's part is the logit's slope along it, times how far it lies above its mean. The prior's part is
    shared out among the features that make it up.
    """
    network, inputs, size, work = (
        context.model.network,
        context.inputs,
        context.shortlist.size[0],
        context.slopes,
    )
    features, prior = network.features, len(network.features)
    means, slopes, active, shares = work[0], work[1, : prior + 1], work[2, :HIDDEN], work[3]
    own_values, own_inputs, totals, largest = work[4], work[5], work[6], work[7]
    for column in range(prior + 1):
        total, row = np.float32(0), inputs[column]
        for place in range(size if column == prior else padded(size)):
            total += row[place]
        means[column] = total / size
    for column in range(prior):
        shares[column] = prior_share(context, wide(features[column]))
    for rank, place in enumerate(best):
        for h in range(HIDDEN):
            active[h] = network.outputs[h] * (context.units[h, place] > 0)
        product(slopes, active, network.hidden)
        at, probability = np.uint64(place), np.float32(1e-12)
        for column in range(prior):
            own_values[column] = context.values[np.uint64(features[column]), at]
            own_inputs[column] = inputs[column, at]
            probability += shares[column] * own_values[column]
        by_prior = (slopes[prior] + network.linear[prior]) * (inputs[prior, at] - means[prior])
        per_share = max(by_prior, np.float32(1e-3)) / probability  # an item below the mean needs a reason too
        for source in range(_SOURCES):
            totals[source] = largest[source] = 0
        for column in range(prior):  # a value of 0 has an input of 0, and so no part
            own, value = np.uint64(SOURCE_OF[np.uint64(features[column])]), own_values[column]
            above = max(own_inputs[column] - means[column], np.float32(0))
            totals[own] += (slopes[column] + network.linear[column]) * above + per_share * shares[
                column
            ] * value
            largest[own] = max(largest[own], value)
        reason, most = 0, np.float32(-np.inf)
        for source in range(_SOURCES):
            total = totals[source] if largest[source] > 0 else np.float32(-np.inf)
            reason, most = source if total > most else reason, max(total, most)
        reasons[rank] = reason


@step
def _largest_source(context: RankingContext, mode: Record, place: int) -> int:
    """Return the source whose terms gave most to a blended score."""
    reason, most, previous, part = 0, -1.0, -1, 0.0
    for term in range(mode.term_count):
        source = wide(SOURCE_OF[mode.term_features[term]])
        part, previous = weighted_term(context, mode, term, place) + part * (source == previous), source
        if part > most:
            reason, most = source, part
    return reason


@step
def _supported_reason(context: RankingContext, view: Record, place: int, reason: int) -> int:
    """Replace a reason whose source knew nothing.

    A new item's embedding is random until someone clicks it after other items, and the HMM predicts only
    popularity in a session with no item that it knows.
    """
    slot = context.shortlist.slots[place]
    if reason in (_SIMILAR_VISITORS, _TRENDING_IN_INTEREST) and context.shortlist.items[place] < 0 <= slot:
        return reason if context.online.slots[slot].clicks else _TRENDING
    for age in range(1, min(view.session_events, len(context.visitor.recent)) + 1):
        if context.visitor.recent[-age] >= 0:
            return reason
    return _POPULAR if reason == _LIKELY_INTEREST else reason


@step
def _event_behind(context: RankingContext, view: Record, place: int, reason: int) -> int:
    age, target = 0, context.shortlist.items[place]
    if reason == _NEW_SIMILAR:
        return int(view.event)
    if reason in (_CLICKED_NEXT, _SEEN_TOGETHER):
        age = int(context.values[_NEXT_AGE if reason == _CLICKED_NEXT else _TOGETHER_AGE, place])
    elif reason == _OFTEN_NEXT and target >= 0:
        intent, most, weight = context.model.intent, 0.0, 1.0
        for older in range(1, min(view.window_events, CONTEXT_EVENTS) + 1):
            item = context.visitor.recent[-older]
            part = weight * dot(intent.contexts[item], intent.targets[target]) if item >= 0 else 0
            if part > most and item != target:
                age, most = older, part
            weight *= CONTEXT_DECAY
    return int(context.views.kept[view.end - age]) if age else -1
