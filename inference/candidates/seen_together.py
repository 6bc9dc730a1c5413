"""What other visitors clicked in the same session as the visitor's newest items."""

from inference.candidates._pairs import pair_factors, read_pair
from inference.shortlist.context import RankingContext, Task
from inference.sources import value_index
from streams.jit.kernels import step, wide
from streams.signals.counters import NO_SLOT, WITH_FAST

PAIRED_ITEMS = 5  # the newest distinct items whose pairs are read
PAIR_DECAY = 0.6  # an item's weight over that of the next
LEAST_SHARE = 0.012  # of an item's pairs, weighted by its recency, that nominates a partner

_FAST, _SLOW, _LARGEST, _AGE = map(
    value_index, ("together_fast", "together_slow", "together_largest", "together_age")
)


@step
def nominate(context: RankingContext, task: Task) -> None:
    """Also fills the features, which come from the same pass over the pairs."""
    slots, taken, weight = context.recent_slots, 0, 1 - PAIR_DECAY
    for age in range(1, len(slots) + 1):
        slot = wide(slots[-age])
        if slot != NO_SLOT and taken < PAIRED_ITEMS and slot not in slots[len(slots) - age + 1 :]:
            _add_partners(context, slot, weight, age)
            taken, weight = taken + 1, weight * PAIR_DECAY


@step
def _add_partners(context: RankingContext, slot: int, weight: float, age: int) -> None:
    values, factors = context.values, pair_factors(context, slot, WITH_FAST, weight)
    for pair in range(context.signals.items[slot].pairs):
        place, fast, slow = read_pair(context, slot, pair, WITH_FAST, factors, LEAST_SHARE * (1 - PAIR_DECAY))
        if place >= 0:
            values[_FAST, place] += fast
            values[_SLOW, place] += slow
            if fast + slow > values[_LARGEST, place]:
                values[_LARGEST, place], values[_AGE, place] = fast + slow, age
