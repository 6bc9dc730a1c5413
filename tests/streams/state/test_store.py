from datetime import timedelta

import pytest
import redis

from streams.errors import NextclickError
from streams.positions import SourcePartition
from streams.settings import StateSettings
from streams.state import store as store_module
from streams.state.store import Commit, StateStore
from streams.transport.errors import FencedError
from streams.transport.kafka.cluster import Topic
from streams.visitors.behaviour import SessionRules
from tests.support.failover import replicated

LAYOUT, DAY = Topic("id", 1), timedelta(days=1)
RULES = SessionRules(30, 15, 1000)


def change(offset, state=b"state", due_ms=50, visitor="a{1}:b"):
    return Commit(offset, {"accepted": 1}, [visitor], [state], [due_ms])


def test_a_successor_finds_states_offset_high_water_marks_and_clock_together(site):
    lease = site.store.claim(0, LAYOUT, RULES)
    lease.high_water_marks[SourcePartition("clicks", "id", 3)], lease.clock_ms, lease.next_seq = (
        2**60 + 1,
        9,
        2**52 + 1,
    )
    site.store.commit([(lease, change(7))], DAY)
    successor = site.store.claim(0, LAYOUT, RULES)
    assert (successor.offset, successor.high_water_marks, successor.clock_ms, successor.next_seq) == (
        7,
        lease.high_water_marks,
        9,
        2**52 + 1,
    )
    assert site.store.load([(successor, ["a{1}:b", "stranger"])]) == [b"state", b""]


def test_a_replaced_owner_can_neither_read_nor_write(site):
    zombie, successor = site.store.claim(0, LAYOUT, RULES), site.store.claim(0, LAYOUT, RULES)
    with pytest.raises(FencedError):
        site.store.commit([(zombie, change(7))], DAY)
    with pytest.raises(FencedError):
        site.store.load([(zombie, [])])
    with pytest.raises(FencedError):
        site.store.due([zombie], 1, 10)
    assert (site.store.load([(successor, ["a{1}:b"])]), site.counts()) == ([b""], {})


def test_of_partitions_committed_together_only_the_fenced_one_fails(site):
    lost, kept = (site.store.claim(partition, Topic("id", 2), RULES) for partition in range(2))
    site.store.claim(0, Topic("id", 2), RULES)
    with pytest.raises(FencedError, match="partition 0"):
        site.store.commit([(lost, change(7)), (kept, change(8))], DAY)
    assert (lost.offset, kept.offset) == (0, 8)
    assert site.counts() == site.store.written().counts == {"accepted": 1}


def test_a_commit_that_is_sent_twice_counts_once(site):
    lease = site.store.claim(0, LAYOUT, RULES)
    site.store.commit([(lease, change(7))], DAY)
    lease.offset = 0
    with pytest.raises(FencedError):
        site.store.commit([(lease, change(7))], DAY)
    assert site.counts() == {"accepted": 1}


def test_due_visitors_come_and_go_in_any_number(site):
    lease, visitors = site.store.claim(0, LAYOUT, RULES), [f"u{i}" for i in range(9000)]
    site.store.commit([(lease, Commit(1, {}, visitors, [b"s"] * 9000, range(9000)))], DAY)
    assert site.store.due([lease], 1, 10) == [{b"u0": 0, b"u1": 1}]
    site.store.commit([(lease, Commit(2, {}, visitors[1:], [b"s"] * 8999, [-1] * 8999))], DAY)
    assert site.store.due([lease], 10**6, 10) == [{b"u0": 0}]


@pytest.mark.parametrize("stored", [2**63 - 5, "no number"])
def test_a_sum_that_cannot_grow_starts_again_and_the_commit_stands(site, stored):
    lease = site.store.claim(0, LAYOUT, RULES)
    redis.Redis.from_url(site.redis).hset(f"{site.name}:{{0}}:ledger", "statistic:waited_ms", stored)
    site.store.commit([(lease, change(7)._replace(statistics={"waited_ms": 10**17 + 1}))], DAY)
    assert site.store.load([(lease, ["a{1}:b"])]) == [b"state"]
    assert site.store.totals() == ({"accepted": 1}, {"waited_ms": 10**17 + 1})


def test_a_commit_that_fails_moves_neither_offset_nor_states(site):
    lease = site.store.claim(0, LAYOUT, RULES)
    redis.Redis.from_url(site.redis).set(f"{site.name}:{{0}}:due", "not a sorted set")
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        site.store.commit([(lease, change(7))], DAY)
    successor = site.store.claim(0, LAYOUT, RULES)
    assert (successor.offset, site.store.load([(successor, ["a{1}:b"])]), site.counts()) == (0, [b""], {})


def test_an_idle_owner_notices_that_redis_lost_its_last_commit(site):
    lease = site.store.claim(0, LAYOUT, RULES)
    older = lease.fence
    site.store.commit([(lease, change(7))], DAY)
    redis.Redis.from_url(site.redis).set(f"{site.name}:{{0}}:fence", older)
    with pytest.raises(FencedError):
        site.store.due([lease], 1, 10)


@pytest.fixture
def pair():
    with replicated() as servers:
        yield servers


def replicated_store(pair, url):
    store = StateStore(StateSettings(redis=url))
    store.commit([(lease := store.claim(0, LAYOUT, RULES), change(7, b"before"))], DAY)
    pair.wait_for_replica()
    while not redis.Redis(port=pair.replica.port).exists("nextclick:{0}:v:a{1}:b"):
        pair.replica.check_alive()
    return store, lease


def test_after_a_failover_behind_one_address_the_next_try_reaches_the_new_primary(pair):
    store, lease = replicated_store(pair, pair.url)
    pair.fail_over()
    with pytest.raises(redis.ResponseError, match="read only"):
        store.commit([(lease, change(8, b"after"))], DAY)
    store.commit([(store.claim(0, LAYOUT, RULES), change(8, b"after"))], DAY)
    assert redis.Redis(port=pair.primary.port).get("nextclick:{0}:v:a{1}:b") == b"after"


def test_a_reader_leaves_an_old_primary_that_raises_no_error(pair, monkeypatch):
    monkeypatch.setattr(store_module, "_CONNECTION_LIFETIME_S", 0)
    store, _ = replicated_store(pair, pair.url)
    pair.fail_over(demote=False)
    redis.Redis(port=pair.primary.port).set("nextclick:{0}:v:a{1}:b", b"after")
    assert store.state("a{1}:b") == b"after"


def test_a_sentinel_leads_to_the_new_primary(pair):
    url = pair.start_sentinel()
    store, lease = replicated_store(pair, url)
    pair.fail_over_by_sentinel()
    store.commit([(lease, change(8, b"after"))], DAY)
    assert redis.Redis(port=pair.primary.port).get("nextclick:{0}:v:a{1}:b") == b"after"
    with pytest.raises(NextclickError, match="check the service's name") as refusal:
        StateStore(StateSettings(redis=url.replace("//", "//:hunter2@") + "-typo"))
    assert "hunter2" not in str(refusal.value)


def test_a_redis_that_would_evict_or_will_not_say_is_refused(pair):
    server = redis.Redis(port=pair.primary.port)
    server.execute_command("ACL", "SETUSER", "blind", "on", ">pw", "~*", "+@all", "-info")
    with pytest.raises(NextclickError, match=r"add \+info"):
        StateStore(StateSettings(redis=pair.url.replace("//", "//blind:pw@"))).check_eviction()
    store = StateStore(StateSettings(redis=pair.url))
    store.check_eviction()
    server.config_set("maxmemory-policy", "volatile-lru")
    with pytest.raises(NextclickError, match="noeviction"):
        store.check_eviction()
