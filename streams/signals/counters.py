"""Live signals: what is trending, and what follows or goes with each item, in tables of a fixed size.

Counts decay in event time without being visited: an increment is multiplied by a gain that doubles with each
half-life, and a reader divides by the present gain. Before a gain outgrows float32, counts are scaled down.
"""

from typing import NamedTuple

import numpy as np

from streams.jit.by_reference import by_address
from streams.jit.kernels import (
    Bytes,
    Floats,
    Ints,
    Longs,
    Record,
    Records,
    kernel,
    step,
    vector_step,
)
from streams.jit.prefetch import prefetch
from streams.jit.strings import NO_KEY
from streams.signals.updates import REACH

_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000
HALF_LIVES_MS = (5 * _MINUTE, 30 * _MINUTE, 12 * _HOUR, 14 * _DAY, 2 * _HOUR)
TRENDS = 4  # the first four half-lives
FAST, SLOW = 4, 3  # the two of pairs
NEXT_FAST, NEXT_SLOW, WITH_FAST, WITH_SLOW = range(4)  # the weights of a pair
LEADERS = (16, 32, 32, 224)  # top items kept for each trend; the last can fill any list

SLOT_BITS = 16
SLOT_MASK = (1 << SLOT_BITS) - 1
PAIRS = 48  # kept for each item
BACKWARD = 0.7  # the weight of a pair from the later item to the earlier one
TEXT_BYTES = 1 << 24
NO_SLOT = -1
SLOTS_PER_LATEST = 16  # slots for each entry of `Signals.latest`

_WITNESSES = 4  # the clock moves only to a time that this many visitors in a row have reached
_LATE_FLOOR = 2.0**-40  # of a present update: a billion old ones weigh a thousandth of it
_SLOW_WORTH = 0.01  # of a slow weight against a fast one, when a pair must make room
_MOST_DOUBLINGS = 30

# A slot holds an item, or a search. `ref` is the slot plus a generation, so a pair or a leader that names an
# evicted item no longer matches. Its id is at `text[text_at % TEXT_BYTES]`, until the ring overwrites it.
ITEM = np.dtype(
    [
        ("key", np.int64),
        ("ref", np.int32),
        ("chained", np.int32),  # the next slot in its hash bucket
        ("trend", np.float32, TRENDS),
        ("first_ms", np.int64),
        ("text_at", np.int64),
        ("text_size", np.int32),
        ("confirmed", np.int32),  # two different visitors have clicked it
        ("first_user", np.int64),
        ("pair_totals", np.float32, 4),
        ("pairs", np.int32),
        ("regulars", np.float32),  # regular visitors who have clicked it, decayed like `trend[SLOW]`
    ],
    align=True,
)

STATE = np.dtype(
    [
        *((name, np.int64) for name in ("clock_ms", "used", "hand", "text_end", "updates")),
        ("witness_users", np.int64, _WITNESSES),
        ("witness_ms", np.int64, _WITNESSES),
        ("landmark_ms", np.int64, len(HALF_LIVES_MS)),  # when each gain was 1
        ("gains", np.float32, len(HALF_LIVES_MS)),
        ("trend_totals", np.float32, TRENDS),
    ],
    align=True,
)


class Signals(NamedTuple):
    state: Records  # STATE (1,)
    items: Records  # ITEM (slots,)
    buckets: Ints  # (2 slots,): the first slot of each hash chain
    pair_refs: Ints  # (slots, PAIRS)
    pair_weights: Floats  # (slots, 4, PAIRS)
    leader_refs: Ints  # (TRENDS, n), best first
    leader_counts: Floats  # (TRENDS, n); 0 where there is no leader
    text: Bytes
    marks: Longs  # by partition of the events topic: the high-water mark, which is the highest seq counted
    latest: Ints  # a ring of the latest updates' slots: update n is at n % its size


def new_signals(partitions: int = 1, slots: int = 1 << SLOT_BITS) -> Signals:
    state = np.zeros(1, STATE)
    state["gains"] = 1
    return Signals(
        state,
        np.zeros(slots, ITEM),
        np.full(2 * slots, NO_SLOT, np.int32),
        np.zeros((slots, PAIRS), np.int32),
        np.zeros((slots, 4, PAIRS), np.float32),
        np.zeros((TRENDS, max(LEADERS)), np.int32),
        np.zeros((TRENDS, max(LEADERS)), np.float32),
        np.zeros(TEXT_BYTES, np.uint8),
        np.full(partitions, -1, np.int64),
        np.zeros(slots // SLOTS_PER_LATEST + 1, np.int32),
    )


@step
def slot_of(signals: Signals, key: int) -> int:
    slot = signals.buckets[key & (len(signals.buckets) - 1)] if key != NO_KEY else NO_SLOT
    while slot != NO_SLOT and signals.items[slot].key != key:
        slot = signals.items[slot].chained
    return int(slot)


@step
def expect_slot(signals: Signals, key: int) -> None:
    """Prefetch what `slot_of` will read for the key."""
    prefetch(signals.items, signals.buckets[key & (len(signals.buckets) - 1)])


@step
def has_text(signals: Signals, item: Record) -> bool:
    """Return whether the item's id is in the ring, and will stay there until a batch's lists are written."""
    return bool(item.text_size and signals.state[0].text_end - item.text_at < TEXT_BYTES // 2)


@step
def is_stale(state: Record, time_ms: int) -> bool:
    """Return whether an update is so old, as in a backfill, that it may displace nothing heavier."""
    return bool(state.clock_ms - time_ms > HALF_LIVES_MS[SLOW])


@step
def _evict(signals: Signals, limit: float) -> int:
    """Free the least clicked of the next few slots, or return NO_SLOT if its count is above `limit`.

    The slots are visited in a circle, so a new item is safe until the hand has gone round once.
    """
    state, items = signals.state[0], signals.items
    first = victim = state.hand
    state.hand = (first + 8) % len(items)
    for slot in range(first, first + 8):
        if items[slot].trend[SLOW] < items[victim].trend[SLOW]:
            victim = slot
    if items[victim].trend[SLOW] > limit:
        return NO_SLOT
    bucket = items[victim].key & (len(signals.buckets) - 1)
    if signals.buckets[bucket] == victim:
        signals.buckets[bucket] = items[victim].chained
    else:
        before = signals.buckets[bucket]
        while items[before].chained != victim:
            before = items[before].chained
        items[before].chained = items[victim].chained
    return int(victim)


@step
def _admit(signals: Signals, key: int, update: Record, limit: float) -> int:
    """Return the key's slot, which is new if it had none; or NO_SLOT if none within `limit` can be freed."""
    state, slot = signals.state[0], slot_of(signals, key)
    if slot != NO_SLOT:
        return slot
    if state.used < len(signals.items):
        slot = state.used
        state.used += 1
    else:
        slot = _evict(signals, limit)
        if slot == NO_SLOT:
            return NO_SLOT
    item, bucket = signals.items[slot], key & (len(signals.buckets) - 1)
    item.ref = (((item.ref >> SLOT_BITS) % 0x7FFF + 1) << SLOT_BITS) | slot
    item.key, item.first_user, item.first_ms = key, update.user, min(state.clock_ms, update.time_ms)
    item.text_size = item.confirmed = item.pairs = item.regulars = 0
    item.trend[:] = 0
    item.pair_totals[:] = 0
    item.chained, signals.buckets[bucket] = signals.buckets[bucket], slot
    return int(slot)


@step
def _keep_text(signals: Signals, item: Record, update: Record, text: Bytes) -> None:
    state = signals.state[0]
    if item.text_size and state.text_end - item.text_at < TEXT_BYTES // 4:
        return
    if state.text_end % TEXT_BYTES + update.text_size > TEXT_BYTES:
        state.text_end += TEXT_BYTES - state.text_end % TEXT_BYTES
    item.text_at, item.text_size = state.text_end, update.text_size
    for i in range(update.text_size):
        signals.text[item.text_at % TEXT_BYTES + i] = text[update.text_at + i]
    state.text_end += update.text_size


@step
def _scale(counts: Floats, factor: float) -> None:
    for i in range(len(counts)):
        scaled = counts[i] * factor
        counts[i] = scaled if scaled > 1e-25 else 0  # arithmetic on denormal floats is slow


@step
def _rescale(signals: Signals, rate: int, factor: float) -> None:
    state = signals.state[0]
    if rate < TRENDS:
        _scale(state.trend_totals[rate : rate + 1], factor)
        for place in range(LEADERS[rate]):  # a leader stays one, however faint
            if signals.leader_counts[rate, place]:
                signals.leader_counts[rate, place] = max(signals.leader_counts[rate, place] * factor, 1e-25)
    for slot in range(state.used):
        item = signals.items[slot]
        if rate < TRENDS:
            _scale(item.trend[rate : rate + 1], factor)
        if rate == SLOW:
            item.regulars = item.regulars * factor if item.trend[SLOW] else 0
        for kind in range(NEXT_FAST if rate == FAST else NEXT_SLOW, 4 if rate in (FAST, SLOW) else 0, 2):
            _scale(item.pair_totals[kind : kind + 1], factor)
            _scale(signals.pair_weights[slot, kind, : item.pairs], factor)


@step
def _advance_clock(signals: Signals, update: Record) -> None:
    state = signals.state[0]
    users, times_ms, place = state.witness_users, state.witness_ms, 0
    while place < _WITNESSES - 1 and users[place] != update.user:
        place += 1
    for later in range(place, 0, -1):
        users[later], times_ms[later] = users[later - 1], times_ms[later - 1]
    users[0], times_ms[0] = update.user, update.time_ms
    agreed_ms = update.time_ms
    for place in range(1, _WITNESSES):
        agreed_ms = min(agreed_ms, times_ms[place])
    if agreed_ms <= state.clock_ms:
        return
    if not state.clock_ms:  # what came before the clock could be set is not aged
        state.landmark_ms[:] = agreed_ms
        for slot in range(state.used):
            signals.items[slot].first_ms = agreed_ms
    state.clock_ms = agreed_ms
    for rate in range(len(HALF_LIVES_MS)):
        doublings = (agreed_ms - state.landmark_ms[rate]) / HALF_LIVES_MS[rate]
        if doublings > _MOST_DOUBLINGS:
            _rescale(signals, rate, np.exp2(-doublings))
            state.landmark_ms[rate], doublings = agreed_ms, 0.0
        state.gains[rate] = np.exp2(doublings)


@step
def gain_at(state: Record, rate: int, time_ms: int) -> float:
    """Return what an update of that time adds to a count: a late one has decayed as if it had come in order.

    For the half-lives of pairs the decay stops at a floor. So an old log that follows a few of today's
    clicks still ranks its own items, below all of today's.
    """
    if time_ms >= state.clock_ms:
        return float(state.gains[rate])
    decay = np.exp2((time_ms - state.clock_ms) / HALF_LIVES_MS[rate])
    if decay < _LATE_FLOOR:
        decay = _LATE_FLOOR if rate in (FAST, SLOW) else 0.0
    return float(state.gains[rate] * decay)


@step
def _promote(refs: Ints, counts: Floats, ref: int, count: float) -> None:
    place = len(refs) - 1
    if count <= counts[place]:
        return
    for found in range(place):
        if refs[found] == ref:
            place = found
            break
    while place and counts[place - 1] < count:
        refs[place], counts[place] = refs[place - 1], counts[place - 1]
        place -= 1
    refs[place], counts[place] = ref, count


@vector_step
def _pair_place(signals: Signals, slot: int, ref: int, limit: float) -> int:
    """Return where `slot` keeps its pair with `ref`.

    A new pair takes the place of the faintest. If that one's slow weight is above `limit`, return -1.
    """
    item, refs, weights = signals.items[slot], signals.pair_refs[slot], signals.pair_weights[slot]
    place = -1
    for i in range(item.pairs):
        place = max(place, i if refs[i] == ref else -1)
    if place >= 0:
        return place
    if item.pairs < PAIRS:
        place = item.pairs
        item.pairs += 1
    else:
        gains, least = signals.state[0].gains, np.inf
        exchange = np.float32(_SLOW_WORTH * gains[FAST] / gains[SLOW])
        for i in range(PAIRS):
            worth = weights[WITH_FAST, i] + exchange * weights[WITH_SLOW, i]
            if worth < least:
                place, least = i, worth
        if weights[WITH_SLOW, place] > limit:
            return -1
    refs[place] = ref
    weights[:, place] = 0
    return place


@step
def _add_pair(
    signals: Signals, slot: int, ref: int, fast: float, slow: float, follows: float, limit: float
) -> None:
    """Add to what goes with the item at `slot`, and `follows` times as much to what comes next after it."""
    place, totals = _pair_place(signals, slot, ref, limit), signals.items[slot].pair_totals
    if place < 0:
        return
    for kind, weight in enumerate((fast * follows, slow * follows, fast, slow)):
        signals.pair_weights[slot, kind, place] += weight
        totals[kind] += weight


@step
def learn(signals: Signals, partition: int, update: Record, text: Bytes) -> int:
    """Count an update, and return its item's slot; or NO_SLOT if it is blank, a repeat, or finds no room."""
    if update.weight <= 0 or update.seq <= signals.marks[partition]:
        return NO_SLOT
    signals.marks[partition] = update.seq
    _advance_clock(signals, update)
    state = signals.state[0]
    state.updates += 1
    slow_gain = gain_at(state, SLOW, update.time_ms)
    fast, slow = update.weight * gain_at(state, FAST, update.time_ms), update.weight * slow_gain
    limit = 1.001 * slow if is_stale(state, update.time_ms) else np.inf  # an equal may go, despite rounding
    search = _admit(signals, update.query, update, limit) if update.query != NO_KEY else NO_SLOT
    if search != NO_SLOT:
        signals.items[search].trend[SLOW] += slow
    slot = _admit(signals, update.item, update, limit)
    if slot == NO_SLOT:
        return NO_SLOT
    signals.latest[state.updates % len(signals.latest)] = slot
    item = signals.items[slot]
    item.regulars += slow_gain if update.first and update.regular else 0
    item.confirmed |= update.user != item.first_user
    _keep_text(signals, item, update, text)
    for rate in range(TRENDS):
        added = update.weight * gain_at(state, rate, update.time_ms)
        item.trend[rate] += added
        state.trend_totals[rate] += added
        if item.confirmed:
            size = LEADERS[rate]
            _promote(
                signals.leader_refs[rate, :size],
                signals.leader_counts[rate, :size],
                item.ref,
                item.trend[rate],
            )

    search = slot_of(signals, update.query)  # the item may just have evicted it
    if search != NO_SLOT:
        _add_pair(signals, search, item.ref, fast, slow, 1.0, limit)
    for gap in range(1, REACH + 1):
        earlier = slot_of(signals, update.earlier[gap - 1])
        if earlier != NO_SLOT:
            _add_pair(signals, earlier, item.ref, fast / gap, slow / gap, 1 / gap, limit)
            _add_pair(
                signals,
                slot,
                signals.items[earlier].ref,
                fast * BACKWARD / gap,
                slow * BACKWARD / gap,
                0.0,
                limit,
            )
    return slot


@kernel
def learn_all(signals: Signals, partitions: Ints, updates: Records, text: Bytes) -> None:
    tables = by_address(signals)
    for number in range(len(updates)):
        learn(tables, partitions[number], updates[number], text)
