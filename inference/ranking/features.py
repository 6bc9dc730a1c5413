"""The features stage: the sources' values for each candidate, and from them the MLP's inputs."""

import numpy as np

from inference.model.mlp import padded
from inference.model.parameters import USUAL_RETURN_SHARE
from inference.ranking.source_chain import chain
from inference.shortlist.context import RankingContext, Task, number_in_model
from inference.sources import RESOLUTIONS, SHARES, SourceKind, context_index, value_index
from streams.jit.kernels import Record, step, vector_step, wide
from streams.jit.vectors import rough_log2
from streams.roles import Role
from streams.signals.counters import FAST, HALF_LIVES_MS, NEXT_FAST, NEXT_SLOW, NO_SLOT, SLOW
from streams.signals.updates import weight_of

_add_source_features = chain("add_features", *SourceKind)

_HALF_HOUR = HALF_LIVES_MS.index(30 * 60_000)
_RECENCY, _OWN_COUNT = value_index("recency"), value_index("own_count")
_BIAS, _SESSION_EVENTS, _KEPT_EVENTS, _STRENGTH, _PAUSE, _TRAFFIC = map(
    context_index, ("bias", "session_events", "kept_events", "event_strength", "pause", "traffic")
)
_IN_MODEL, _NEXT_FAST, _NEXT_SLOW, _TREND = map(
    context_index, ("item_in_model", "item_next_fast", "item_next_slow", "item_trend")
)
_NEGATIVE = int(Role.NEGATIVE)


@step
def compute_features(context: RankingContext, task: Task) -> None:
    for place in range(context.shortlist.size[0] if task.mode.uses_signals else 0):
        slot = wide(context.shortlist.slots[place])
        if slot != NO_SLOT:
            number_in_model(context, slot)  # gives it an embedding
    context.context_inputs[:] = 0
    _add_source_features(context, task)
    if task.mode.uses_mlp:
        _fill_context_inputs(context, task.view_row)
        _fill_inputs(context)


@step
def _fill_context_inputs(context: RankingContext, view: Record) -> None:
    views, inputs, state = context.views, context.context_inputs, context.signals.state[0]
    inputs[_BIAS] = 15  # comes out as 1, so its weights are the units' biases
    inputs[_SESSION_EVENTS] = max(view.session_events - 1, 0)
    inputs[_KEPT_EVENTS] = max(view.end - view.start - 1, 0)
    own = views.events[view.event]
    weight = weight_of(context.model.feedback, own.type, own.role) if own.role < _NEGATIVE else 0.0
    inputs[_STRENGTH] = 7 * max(weight - 1, 0)
    inputs[_IN_MODEL] = 15 * (context.visitor.recent[-1] >= 0)
    inputs[_TRAFFIC] = state.trend_totals[_HALF_HOUR] / state.gains[_HALF_HOUR]
    slot = context.recent_slots[-1]
    if slot != NO_SLOT:
        item = context.signals.items[slot]
        inputs[_NEXT_FAST] = item.pair_totals[NEXT_FAST] / context.gains[FAST]
        inputs[_NEXT_SLOW] = item.pair_totals[NEXT_SLOW] / context.gains[SLOW]
        inputs[_TREND] = item.trend[SLOW] / context.gains[SLOW]
    if view.end - view.start > 1:
        newest, before = views.events[views.kept[view.end - 1]], views.events[views.kept[view.end - 2]]
        inputs[_PAUSE] = (newest.time_ms - before.time_ms) / 5000
    for i in range(len(inputs)):
        inputs[i] = rough_log2(1 + inputs[i]) / 4


@vector_step
def prior_share(context: RankingContext, feature: int) -> float:
    """Return a feature's weight in the prior. Recency's depends on how often this site's visitors return."""
    returning = context.model.habits.return_share[0] / USUAL_RETURN_SHARE if feature == _RECENCY else 1
    return np.float32(SHARES[feature] * returning)  # type: ignore[return-value]


@vector_step
def _fill_inputs(context: RankingContext) -> None:
    """Write the features in the order of the model's MLP, and last the log of the prior.

    The loops run on to a whole block of places, whose values are 0.
    """
    features, size = context.model.network.features, padded(context.shortlist.size[0])
    prior = context.inputs[len(features)]
    prior[:size] = 1e-6
    for column in range(len(features)):
        feature = wide(features[column])
        values, inputs = context.values[feature], context.inputs[column]
        share, resolution = prior_share(context, feature), RESOLUTIONS[feature]
        for place in range(size):
            prior[place] += share * values[place]
            inputs[place] = rough_log2(np.float32(1) + resolution * values[place]) * np.float32(0.25)
    markdown = np.float32(min(context.model.habits.return_share[0] / USUAL_RETURN_SHARE, 1))
    for place in range(size):
        probability = prior[place] * markdown if context.values[_OWN_COUNT, place] > 0 else prior[place]
        prior[place] = rough_log2(probability) * np.float32(0.25) + np.float32(2)
