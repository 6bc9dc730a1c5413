"""Which source earned an item its place, and which of the visitor's events is behind that."""

import numpy as np

from inference import sources as f
from inference.model.factors import CONTEXT_DECAY, CONTEXT_EVENTS
from inference.model.mlp import HIDDEN, padded
from inference.ranking.features import share_of
from inference.shortlist.context import RankingContext
from streams.jit.kernels import Bytes, Floats, Ints, Record, step, vector_step
from streams.jit.vectors import dot, product
from streams.signals.counters import TRENDS
from streams.visitors.views import Views

_SOURCES = len(f.SOURCES)


@vector_step
def explain(context: RankingContext, units: Floats, best: Ints, work: Floats, reasons: Bytes) -> None:
    """Name for each of the `best` places the source that raised its logit most above the shortlist's mean.

    An input's part is the logit's slope along it, times how far it lies above its mean. The mixture's part is
    shared out among the sources that make it up.
    """
    network, inputs, size = context.model.network, context.inputs, context.shortlist.size[0]
    means, slopes, parts, active, shares = work[0], work[1], work[2], work[3, :HIDDEN], work[4]
    for feature in range(f.INPUTS):
        total, row = np.float32(0), inputs[feature]
        for place in range(size if feature == f.MIXTURE else padded(size)):
            total += row[place]
        means[feature] = total / size
    for feature in range(f.MIXTURE):
        shares[feature] = share_of(context, feature)
    for rank, place in enumerate(best):
        for h in range(HIDDEN):
            active[h] = network.outputs[h] * (units[h, place] > 0)
        product(slopes, active, network.hidden)
        mixture = np.float32(1e-12)
        for feature in range(f.MIXTURE):
            mixture += shares[feature] * context.values[feature, place]
        by_mixture = (slopes[f.MIXTURE] + network.linear[f.MIXTURE]) * (
            inputs[f.MIXTURE, place] - means[f.MIXTURE]
        )
        shared = (
            max(by_mixture, np.float32(1e-3)) / mixture
        )  # even an item below the mean is there for a reason
        parts[:] = -np.inf
        for feature in range(f.MIXTURE):
            value, source = context.values[feature, place], f.SOURCE_OF[feature]
            above = max(inputs[feature, place] - means[feature], np.float32(0))
            part = (slopes[feature] + network.linear[feature]) * above + shared * shares[feature] * value
            if value > 0:
                parts[source] = part + (parts[source] if parts[source] > -np.inf else np.float32(0))
        reason = 0
        for source in range(_SOURCES):
            reason = source if parts[source] > parts[reason] else reason
        reasons[rank] = reason


@step
def event_behind(context: RankingContext, views: Views, view: Record, place: int, reason: int) -> int:
    """Return the event whose item did most for that reason, or -1 if the reason is not about one."""
    age = 0
    if reason == f.NEW_SIMILAR:
        return int(view.event)
    if reason in (f.CLICKED_NEXT, f.SEEN_TOGETHER):
        age = int(context.values[f.NEXT_AGE if reason == f.CLICKED_NEXT else f.TOGETHER_AGE, place])
    elif reason == f.OFTEN_NEXT and context.shortlist.items[place] >= 0:
        intent, most, weight = context.model.intent, 0.0, 1.0
        for older in range(1, min(view.window_events, CONTEXT_EVENTS) + 1):
            item = context.visitor.recent[-older]
            part = (
                weight * dot(intent.contexts[item], intent.targets[context.shortlist.items[place]])
                if item >= 0
                else 0
            )
            if part > most and item != context.shortlist.items[place]:
                age, most = older, part
            weight *= CONTEXT_DECAY
    return int(views.kept[view.end - age]) if age else -1


@step
def cold_parts(context: RankingContext, place: int) -> tuple[float, float]:
    """Return what trending and popularity give an item for a visitor with no events."""
    trending = 0.0
    for rate in range(TRENDS):
        trending += 0.8 / TRENDS * context.values[f.TREND + rate, place]
    return trending, 0.2 * context.values[f.POPULAR, place]


@step
def truthful(context: RankingContext, view: Record, place: int, reason: int) -> int:
    """Withhold credit from a source that knew nothing: a portrait that is still random, or the HMM in a
    session with no item that it knows, where it says only what is popular."""
    slot = context.shortlist.slots[place]
    if reason > f.SOURCE_OF[f.SEARCH] and context.shortlist.items[place] < 0 and slot >= 0:
        return reason if context.online.tenants[slot, 2] else f.TRENDING
    for age in range(1, min(view.session_events, len(context.visitor.recent)) + 1):
        if context.visitor.recent[-age] >= 0:
            return reason
    return f.POPULAR if reason == f.LIKELY_INTEREST else reason
