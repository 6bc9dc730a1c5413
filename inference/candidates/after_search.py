"""What other visitors clicked after the same search."""

from inference.candidates._pairs import LEAST_NEXT_SHARE, pair_factors, read_pair
from inference.shortlist.context import RankingContext, Task
from inference.sources import value_index
from streams.jit.kernels import step
from streams.signals.counters import NEXT_FAST, NO_SLOT, slot_of
from streams.signals.searches import latest_search

_SEARCH = value_index("search")


@step
def nominate(context: RankingContext, task: Task) -> None:
    """Also fills the feature, which comes from the same pass over the pairs."""
    view = task.view_row
    key = latest_search(context.views, context.searches, view.end - view.session_events, view.end - 1)
    slot = slot_of(context.signals, key)
    if slot == NO_SLOT:
        return
    factors = pair_factors(context, slot, NEXT_FAST, 1.0)
    for pair in range(context.signals.items[slot].pairs):
        place, _, slow = read_pair(context, slot, pair, NEXT_FAST, factors, LEAST_NEXT_SHARE)
        if place >= 0:
            context.values[_SEARCH, place] += slow
