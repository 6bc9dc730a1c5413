"""The items with the most live clicks, at four half-lives."""

import numpy as np

from inference.model.mlp import padded
from inference.shortlist.context import RankingContext, Task
from inference.shortlist.live_items import SMOOTHING, place_of_live
from inference.sources import value_index
from streams.jit.kernels import Floats, Record, step, vector_step
from streams.signals.counters import TRENDS

TRENDING_ITEMS = (8, 20, 16, 8)  # nominated, by half-life

_WEEK_MS = 7 * 86_400_000
_TRENDS, _NEWNESS = value_index("trend_5m"), value_index("newness")  # the other three follow the first


@step
def nominate(context: RankingContext, task: Task) -> None:
    for rate in range(TRENDS):
        for ref in context.signals.leader_refs[rate, : TRENDING_ITEMS[rate]]:
            place_of_live(context, ref, True)


@step
def share_per_count(state: Record, rate: int) -> float:
    """Return the factor that turns an item's decayed count into its share of all clicks."""
    return np.float32(1 / (state.trend_totals[rate] + SMOOTHING * state.gains[rate]))  # type: ignore[return-value]


@step
def add_features(context: RankingContext, task: Task) -> None:
    values, state = context.values, context.signals.state[0]
    for place in range(context.shortlist.size[0]):
        slot = context.shortlist.slots[place]
        if slot >= 0:
            item = context.signals.items[slot]
            for rate in range(TRENDS):
                values[_TRENDS + rate, place] = item.trend[rate]
            values[_NEWNESS, place] = state.clock_ms - item.first_ms + 60_000
    _scale(values, padded(context.shortlist.size[0]), state)


@vector_step
def _scale(values: Floats, size: int, state: Record) -> None:
    """Turn counts into shares, and ages into newness."""
    for rate in range(TRENDS):
        counts, factor = values[_TRENDS + rate], share_per_count(state, rate)
        for place in range(size):
            counts[place] *= factor
    for place in range(size):
        age_ms = values[_NEWNESS, place]
        values[_NEWNESS, place] = np.float32(_WEEK_MS) / age_ms if age_ms > 0 else 0
