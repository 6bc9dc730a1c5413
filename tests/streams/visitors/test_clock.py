import random

import numpy as np
import pytest

from streams.erasure.ledger import Erasures
from streams.events import make_batch
from streams.positions import SourcePartition
from streams.repartition.batch import gather
from streams.repartition.codec import packed_by_visitor
from streams.settings import BehaviourSettings
from streams.visitors.behaviour import Behaviour
from streams.visitors.clock import StreamClock
from streams.visitors.in_memory import MemoryVisitors

HOUR_MS, NOW_MS = 3_600_000, 1_800_000_000_000


def hear(clock, *clicks, wall_ms=0):
    users, times_ms = zip(*clicks, strict=True)
    batch = make_batch(len(clicks), user_id=users, timestamp=times_ms)
    clock.observe(MemoryVisitors(Behaviour(BehaviourSettings())).apply(batch).views, wall_ms)


def test_one_visitors_wrong_clock_moves_nothing_however_often_they_click():
    clock = StreamClock()
    hear(clock, ("a", 5000), ("b", 5000))
    for _ in range(200):
        hear(clock, ("ahead", 10**12))
    assert clock.now_ms == 5000
    hear(clock, ("behind", 0))
    assert clock.now_ms == 5000


def test_thin_traffic_keeps_pace_with_the_time_that_passes():
    clock = StreamClock()
    for hour in range(50):
        hear(clock, (f"u{hour}", hour * 3_600_000))
        clock.advance(3_600_000)
    assert (clock.now_ms, clock.quiet_ms) == (50 * 3_600_000, 3_600_000)


def test_a_stored_reading_counts_only_until_events_come():
    clock = StreamClock()
    clock.resume(7000)
    clock.advance(500)
    assert clock.now_ms == 7500
    hear(clock, ("a", 9000), ("b", 9000))
    clock.resume(1)
    assert clock.now_ms == 9000


@pytest.mark.parametrize("wrong_ms", [0, NOW_MS + 9 * HOUR_MS])
def test_one_wrong_click_after_a_restart_moves_nothing(wrong_ms):
    clock = StreamClock()
    clock.resume(NOW_MS)
    hear(clock, ("wrong", wrong_ms))
    assert clock.now_ms == NOW_MS


@pytest.mark.parametrize("seed", range(10))
def test_after_a_thin_backlog_it_is_the_time_of_the_last_click(seed):
    dice, clock = random.Random(seed), StreamClock()
    clock.resume(NOW_MS)
    starts_ms = [NOW_MS + dice.randrange(20 * HOUR_MS) for _ in range(dice.randrange(20, 300))]
    clicks = [
        (f"u{i}", start_ms + 1000 * n) for i, start_ms in enumerate(sorted(starts_ms)) for n in range(3)
    ]
    for partition in range(4):
        hear(clock, *(click for click in clicks if int(click[0][1:]) % 4 == partition))
    assert clock.now_ms == max(starts_ms) + 2000


def test_a_twentieth_of_fast_clocks_and_a_third_of_slow_ones_move_nothing():
    clock = StreamClock()
    for i in range(300):
        skew_ms = 9 * HOUR_MS if i % 20 == 19 else -3 * HOUR_MS if i % 3 == 2 else 0
        hear(clock, (f"u{i}", NOW_MS + skew_ms))
        assert clock.now_ms == NOW_MS


def test_an_old_log_that_follows_todays_clicks_runs_by_its_own_times():
    clock = StreamClock()
    hear(clock, ("a", NOW_MS), ("b", NOW_MS))
    hear(clock, *((f"old{i}", 5000) for i in range(100)))
    assert clock.now_ms == 5000


def test_a_backlog_that_thins_out_overnight_ends_at_its_last_click():
    evening = [(f"e{i}", NOW_MS - 9 * HOUR_MS + i * 30_000) for i in range(110)]
    night = [(f"n{hours}", NOW_MS - hours * HOUR_MS) for hours in range(7, -1, -1)]
    hear(clock := StreamClock(), *evening, *night, wall_ms=NOW_MS + 500)
    assert clock.now_ms == NOW_MS


def test_the_settled_time_moves_only_when_caught_up_and_not_back_for_a_backfill():
    hear(clock := StreamClock(), ("a", NOW_MS), ("b", NOW_MS), wall_ms=NOW_MS)
    assert clock.settled_ms == 0
    clock.settle(NOW_MS)
    hear(clock, *((f"old{i}", 5000) for i in range(100)), wall_ms=NOW_MS)
    clock.advance(700)
    clock.settle(NOW_MS + 700)
    assert (clock.now_ms, clock.settled_ms) == (5700, NOW_MS + 700)


@pytest.mark.parametrize(
    ("behind_ms", "due_after_ms"), [(0, 0), (3 * HOUR_MS, 0), (99 * HOUR_MS, -99 * HOUR_MS)]
)
def test_a_slow_clocks_session_is_due_a_gap_after_its_click_arrived_but_an_old_logs_at_once(
    behind_ms, due_after_ms
):
    click = make_batch(1, user_id=["u"], item_id=["a"], timestamp=[NOW_MS - behind_ms])
    records = packed_by_visitor(
        click, np.zeros(1, int), np.zeros(1, np.int32), [SourcePartition("t", "id", 0)], 1, 0, NOW_MS
    )
    read = gather([(enumerate(records[0]), {})], Erasures())  # the record alone decides, as in a rebuild
    applied = Behaviour(BehaviourSettings()).apply(read.batch, read.visitors, [b""], read.clock_ms)
    assert applied.due_ms.tolist() == [NOW_MS + due_after_ms + HOUR_MS // 2 + 1]
