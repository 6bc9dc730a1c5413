from streams.behaviour import Behaviour
from streams.clock import StreamClock
from streams.events import make_batch
from streams.memory import MemoryVisitors
from streams.settings import BehaviourSettings


def hear(clock, *clicks):
    users, times_ms = zip(*clicks, strict=True)
    batch = make_batch(len(clicks), user_id=users, timestamp=times_ms)
    clock.observe(MemoryVisitors(Behaviour(BehaviourSettings())).apply(batch).views)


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
