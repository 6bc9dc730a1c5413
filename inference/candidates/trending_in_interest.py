"""What visitors with the same leading interest have just clicked."""

from inference.candidates.trending import share_per_count
from inference.model.online_embeddings import leading_interest
from inference.shortlist.context import RankingContext, Task
from inference.shortlist.live_items import place_of_live
from inference.sources import value_index
from streams.jit.kernels import step
from streams.jit.vectors import dot
from streams.signals.counters import HALF_LIVES_MS

_RATE = HALF_LIVES_MS.index(30 * 60_000)
_TREND, _LIFT = value_index("trend_in_interest"), value_index("lift")


@step
def nominate(context: RankingContext, task: Task) -> None:
    for ref in context.online.latest[leading_interest(context.online)]:
        place_of_live(context, ref, True)


@step
def add_features(context: RankingContext, task: Task) -> None:
    """The lift is how much more this visitor's interests favour the item than the average visitor's do."""
    factors, values = len(context.visitor.intent), context.values
    interests, per_count = context.online.probe[factors:], share_per_count(context.signals.state[0], _RATE)
    for place in range(context.shortlist.size[0]):
        slot = context.shortlist.slots[place]
        if slot >= 0:
            values[_LIFT, place] = lift = dot(interests, context.online.embeddings[slot][factors:])
            values[_TREND, place] = lift * (context.signals.items[slot].trend[_RATE] * per_count)
