"""From a shortlist to the network's inputs. `inference.sources` lists them."""

import numpy as np

from inference import sources as f
from inference.model.mlp import padded
from inference.model.parameters import USUAL_RETURN_SHARE
from inference.shortlist.context import DOUBT, OWN_ITEMS, RankingContext, number_in_model
from inference.shortlist.places import place_of
from streams.jit.kernels import Floats, Record, step, vector_step
from streams.jit.strings import NO_KEY
from streams.jit.vectors import dot, rough_log2
from streams.signals.counters import FAST, NO_SLOT, SLOW, TRENDS
from streams.signals.updates import weight_of
from streams.visitors.views import Views

_WEEK_MS = 7 * 86_400_000


@step
def add_live_values(context: RankingContext) -> None:
    signals, shortlist, values, probe = (
        context.signals,
        context.shortlist,
        context.values,
        context.online.probe,
    )
    state, factors = signals.state[0], len(context.visitor.intent)
    for place in range(shortlist.size[0]):
        slot = np.int64(shortlist.slots[place])
        if slot == NO_SLOT:
            continue
        number_in_model(context, slot)  # type: ignore[arg-type]
        item, portrait = signals.items[slot], context.online.embeddings[slot]
        for rate in range(TRENDS):
            values[f.TREND + rate, place] = item.trend[rate]
        values[f.NEWNESS, place] = state.clock_ms - item.first_ms + 60_000
        values[f.LIKENESS, place] = dot(probe[:factors], portrait[:factors]) + 1
        values[f.LIFT, place] = dot(probe[factors:], portrait[factors:])
    _finish_live_values(values, padded(shortlist.size[0]), state)


@vector_step
def _finish_live_values(values: Floats, size: int, state: Record) -> None:
    for rate in range(TRENDS):
        counts, inverse = (
            values[f.TREND + rate],
            np.float32(1 / (state.trend_totals[rate] + DOUBT * state.gains[rate])),
        )
        for place in range(size):
            counts[place] *= inverse
    for place in range(size):
        age_ms, likeness = values[f.NEWNESS, place], values[f.LIKENESS, place]
        values[f.NEWNESS, place] = np.float32(_WEEK_MS) / age_ms if age_ms > 0 else 0
        values[f.LIKENESS, place] = likeness**8 / np.float32(16)
        values[f.IN_INTEREST, place] = values[f.LIFT, place] * values[f.TREND + 1, place]


@step
def add_own_values(context: RankingContext, views: Views, view: Record) -> int:
    """Return how many of the visitor's events are on the item of this one."""
    values, own, repeats = context.values, views.events[view.event], 0
    now_ms, type_key, strength = view.time_ms, NO_KEY, 0.0
    for at in range(view.start, view.end):
        event = views.events[views.kept[at]]
        repeats += event.item == own.item
        place = place_of(context.shortlist, event.item)
        if place >= 0:
            if event.type != type_key:
                type_key, strength = event.type, weight_of(context.model.feedback, event.type) - 1
            values[f.OWN_COUNT, place] += 1
            values[f.OWN_IN_SESSION, place] += at >= view.end - view.session_events
            values[f.OWN_NEARNESS, place] = 1 / (view.end - at)
            values[f.OWN_FRESHNESS, place] = _WEEK_MS / (now_ms - event.time_ms + 5000)
            values[f.OWN_STRENGTH, place] = max(values[f.OWN_STRENGTH, place], strength)
    return repeats


@step
def describe_moment(context: RankingContext, views: Views, view: Record, repeats: int) -> None:
    moment, state, slot = context.moment, context.signals.state[0], context.recent_slots[-1]
    moment[:] = 0
    moment[1], moment[2], moment[3] = (
        max(view.session_events - 1, 0),
        max(view.end - view.start - 1, 0),
        7 * max(repeats - 1, 0),
    )
    moment[4] = 7 * max(weight_of(context.model.feedback, views.events[view.event].type) - 1, 0)
    moment[5], moment[6] = 15 * (context.visitor.recent[-1] >= 0), state.trend_totals[1] / state.gains[1]
    if slot != NO_SLOT:
        item = context.signals.items[slot]
        moment[7], moment[8] = (
            item.pair_totals[0] / context.gains[FAST],
            item.pair_totals[1] / context.gains[SLOW],
        )
        moment[9] = item.trend[SLOW] / context.gains[SLOW]
    if view.end - view.start > 1:
        newest, before = views.events[views.kept[view.end - 1]], views.events[views.kept[view.end - 2]]
        moment[10] = (newest.time_ms - before.time_ms) / 5000
    returns = seen = 0.0
    for place in range(min(context.shortlist.size[0], OWN_ITEMS)):
        count = context.values[f.OWN_COUNT, place]
        returns, seen = returns + max(count - 1, 0), seen + count
    moment[11] = 50 * returns / (seen + 2)
    moment[0] = 15  # comes out as 1, so its weights are the units' biases
    for i in range(len(moment)):
        moment[i] = rough_log2(1 + moment[i]) / 4


@vector_step
def share_of(context: RankingContext, feature: int) -> float:
    """Return a feature's weight in the fixed mixture. Recency's follows the site's habits."""
    returning = context.model.habits.return_share[0] / USUAL_RETURN_SHARE if feature == 0 else 1
    return np.float32(f.SHARES[feature] * returning)  # type: ignore[return-value]


@vector_step
def finish(context: RankingContext) -> None:
    """Turn values into inputs. Loops run on to a whole block of places, whose values are 0."""
    size, mixture = padded(context.shortlist.size[0]), context.inputs[f.MIXTURE]
    mixture[:size] = 1e-6
    for feature in range(f.MIXTURE):
        values, inputs = context.values[feature], context.inputs[feature]
        if not context.model.network.heard[f.SOURCE_OF[feature]]:
            values[:size] = 0
        share, resolution = share_of(context, feature), f.RESOLUTIONS[feature]
        for place in range(size):
            mixture[place] += share * values[place]
            inputs[place] = rough_log2(np.float32(1) + resolution * values[place]) * np.float32(0.25)
    markdown = np.float32(min(context.model.habits.return_share[0] / USUAL_RETURN_SHARE, 1))
    for place in range(size):
        share = mixture[place] * markdown if context.values[f.OWN_COUNT, place] > 0 else mixture[place]
        mixture[place] = rough_log2(share) * np.float32(0.25) + np.float32(2)
