"""Reads the live counts of item pairs, for the sources that are built on them."""

import numpy as np

from inference.shortlist.context import RankingContext
from inference.shortlist.live_items import SMOOTHING, place_of_live
from inference.shortlist.places import ABSENT
from streams.jit.kernels import step
from streams.signals.counters import FAST, SLOW

LEAST_NEXT_SHARE = 1e-7  # that nominates a follower; anything fainter is from an old backfill


@step
def pair_factors(context: RankingContext, slot: int, kind: int, weight: float) -> tuple[float, float]:
    """Return what turns a slot's fast and slow counts into shares times `weight`. `kind` is the fast one."""
    totals, gains = context.signals.items[slot].pair_totals, context.gains
    fast = np.float32(weight / (totals[kind] + SMOOTHING * gains[FAST]))
    slow = np.float32(weight / (totals[kind + 1] + SMOOTHING * gains[SLOW]))
    return fast, slow  # type: ignore[return-value]


@step
def read_pair(
    context: RankingContext, slot: int, pair: int, kind: int, factors: tuple[float, float], least: float
) -> tuple[int, float, float]:
    """Return the partner's place, or a negative number, and its two shares. One of `least` nominates it."""
    row, at = np.uint64(slot), np.uint64(pair)  # unsigned, so that numba adds no test for a negative index
    counts, ref = context.signals.pair_weights[row], context.signals.pair_refs[row, at]
    fast, slow = counts[np.uint64(kind), at] * factors[0], counts[np.uint64(kind + 1), at] * factors[1]
    return place_of_live(context, ref, max(fast, slow) >= least) if slow > 0 else ABSENT, fast, slow
