"""Wrong clocks and differing settings, through a worker and an API server."""

import json
import time

import pytest
import redis

from nextclick.stack.server import free_ports
from tests.support.failover import replicated
from tests.support.installation import Installation, call

MINUTE_MS = 60_000


def now_ms():
    return time.time_ns() // 1_000_000


def send(site, *clicks):
    before = site.counts().total()
    site.send({"user_id": user, "item_id": item, "timestamp": ms} for user, item, ms in clicks)
    site.wait_for(lambda: site.counts().total() == before + len(clicks))


def session(site, user):
    while (reply := call(site.port, "GET", f"/v1/features?user_id={user}")).status == 503:
        continue  # Redis took too long, on a busy machine
    return reply.json()["session"]


def summarised(site):
    return [summary["user_id"] for summary in site.read(site.sessions)]


@pytest.fixture(scope="module")
def site(servers, tmp_path_factory):
    """A worker with a gap of 10 minutes, which found a visit every 4 minutes waiting; and an API at 30."""
    with Installation(*servers, tmp_path_factory.mktemp("time"), partitions=4) as site:
        site.create_topic(site.clicks, 3)
        end_ms, (site.port,) = now_ms(), free_ports(1)
        site.send(
            {"user_id": f"u{i}", "item_id": item, "timestamp": end_ms - 4 * i * MINUTE_MS}
            for i in reversed(range(120))
            for item in "ab"
        )
        site.start_worker("--session-gap", "10m")
        site.start_server(site.port)
        site.wait_for(lambda: site.counts().total() == 240)
        yield site


def test_every_finished_session_of_a_thin_backlog_is_summarised(site):
    site.wait_for(lambda: set(summarised(site)) >= {f"u{i}" for i in range(3, 120)}, 30)
    assert not {"u0", "u1"} & set(summarised(site))


def test_the_api_cuts_sessions_as_the_worker_does(site):
    site.wait_for(lambda: not session(site, "u4")["events"], 30)  # 16 minutes ago
    assert session(site, "u1")["events"] == 2
    assert "using the workers' session_gap 0:10:00" in site.log()


def test_a_visitor_whose_clock_is_slow_has_one_open_session(site):
    site.wait_for(lambda: "u3" in summarised(site))
    for number, item in enumerate("abc"):
        # The witness's first session is followed by another, so the next tick summarises it.
        witness, slow_ms = f"witness{number}", now_ms() - 600 * MINUTE_MS
        send(site, ("slow", item, slow_ms), (witness, "a", now_ms()))
        send(site, (witness, "b", slow_ms))
        site.wait_for(lambda witness=witness: witness in summarised(site))
    assert "slow" not in summarised(site)
    assert session(site, "slow")["events"] == 3


def test_records_stamped_in_seconds_stay_out_of_the_latency(site):
    before, producer = site.counts().total(), site.producer()
    producer.produce(
        site.clicks,
        json.dumps({"user_id": "s", "item_id": "a", "timestamp": now_ms()}),
        timestamp=int(time.time()),
    )
    producer.flush()
    site.wait_for(lambda: site.counts().total() > before)
    assert site.store.statistics()["waited_ms"] < 10**10


def test_a_running_worker_stops_when_redis_begins_to_evict(servers, tmp_path):
    with replicated() as pair, Installation(servers.kafka, pair.url, tmp_path, partitions=1) as site:
        worker = site.start_worker()
        send(site, ("u", "a", now_ms()))
        redis.Redis.from_url(site.redis).config_set("maxmemory-policy", "allkeys-lru")
        assert worker.wait(120) == 1
        assert "would evict visitors (allkeys-lru)" in site.log()
