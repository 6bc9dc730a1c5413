"""What other visitors clicked right after the visitor's newest item."""

from inference.candidates._pairs import LEAST_NEXT_SHARE, pair_factors, read_pair
from inference.shortlist.context import RankingContext, Task
from inference.sources import value_index
from streams.jit.kernels import step, wide
from streams.signals.counters import NEXT_FAST, NO_SLOT

_FAST, _SLOW, _AGE = map(value_index, ("next_fast", "next_slow", "next_age"))


@step
def nominate(context: RankingContext, task: Task) -> None:
    """Also fills the features, which come from the same pass over the pairs."""
    slots, values, age = context.recent_slots, context.values, 1
    while age <= len(slots) and slots[-age] == NO_SLOT:
        age += 1
    if age > len(slots):
        return
    slot = wide(slots[-age])
    factors = pair_factors(context, slot, NEXT_FAST, 1.0)
    for pair in range(context.signals.items[slot].pairs):
        place, fast, slow = read_pair(context, slot, pair, NEXT_FAST, factors, LEAST_NEXT_SHARE)
        if place >= 0:
            values[_FAST, place] += fast
            values[_SLOW, place] += slow
            values[_AGE, place] = age
