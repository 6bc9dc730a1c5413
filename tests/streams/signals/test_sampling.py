import numpy as np
import pytest

from streams.signals import sampling
from streams.signals.updates import SIGNAL_UPDATE, SignalUpdates
from tests.support.traffic import START_MS

PARTITIONS, BATCH = 8, 1000


def broadcast(monkeypatch, rate, seconds, own=range(PARTITIONS), event_speed=1):
    """Return the items broadcast in each second, by the owner of some partitions. A tenth are item 0."""
    now_s, rng, chosen = 0.0, np.random.default_rng(0), [[] for _ in range(seconds)]
    monkeypatch.setattr(sampling.time, "monotonic", lambda: now_s)
    sampler, rows = sampling.UpdateSampler(PARTITIONS), np.ones(BATCH, SIGNAL_UPDATE)
    for first in range(0, rate * seconds, BATCH):
        now_s, partitions = first / rate, rng.integers(PARTITIONS, size=BATCH)
        rows["seq"], rows["item"] = first + np.arange(BATCH), rng.integers(10, size=BATCH)
        mine = np.isin(partitions, own)
        # Visitors' clocks differ by seconds, and partitions lie hours apart.
        rows["time_ms"] = (
            START_MS + now_s * 1000 * event_speed + rng.integers(-2000, 2000, BATCH) - partitions * 10**7
        )
        passing = sampler.choose(SignalUpdates(rows[mine], b""), partitions[mine])
        chosen[int(now_s)].append(rows["item"][mine][passing])
    return [np.concatenate(second) for second in chosen]


@pytest.mark.parametrize(
    ("rate", "seconds", "event_speed"),
    [(15_000, 30, 1), (80_000, 1, 1), (100_000, 10, 50)],
    ids=["steady", "a burst", "a backlog"],
)
def test_ordinary_traffic_is_broadcast_whole(monkeypatch, rate, seconds, event_speed):
    assert sum(map(len, broadcast(monkeypatch, rate, seconds, event_speed=event_speed))) == rate * seconds


@pytest.mark.parametrize("own", [range(8), range(2)])
@pytest.mark.parametrize("rate", [40_000, 200_000])
def test_a_flood_is_thinned_to_each_owners_share_and_keeps_its_proportions(monkeypatch, rate, own):
    last = broadcast(monkeypatch, rate, 30, own)[-1]
    assert len(last) == pytest.approx(sampling.MOST_A_SECOND * len(own) / PARTITIONS, rel=0.05)
    assert (last == 0).mean() == pytest.approx(0.1, abs=0.015)
