from datetime import timedelta

import pytest
import redis

from streams.errors import NextclickError
from streams.packing import Source
from streams.transport.cluster import Topic
from streams.transport.store import Commit, FencedError

LAYOUT, DAY = Topic("id", 1), timedelta(days=1)


def change(offset, state=b"state", due_ms=50, visitor="a{1}:b"):
    return Commit(offset, {"accepted": 1}, [visitor], [state], [due_ms])


def test_a_successor_finds_states_offset_marks_and_clock_together(site):
    lease = site.store.claim(0, LAYOUT)
    lease.marks[Source("clicks", "id", 3)], lease.clock_ms = 2**60 + 1, 9
    site.store.commit([(lease, change(7))], DAY)
    heir = site.store.claim(0, LAYOUT)
    assert (heir.offset, heir.marks, heir.clock_ms) == (7, lease.marks, 9)
    assert site.store.load([(heir, ["a{1}:b", "stranger"])]) == [b"state", b""]


def test_a_replaced_owner_can_neither_read_nor_write(site):
    zombie, heir = site.store.claim(0, LAYOUT), site.store.claim(0, LAYOUT)
    with pytest.raises(FencedError):
        site.store.commit([(zombie, change(7))], DAY)
    with pytest.raises(FencedError):
        site.store.load([(zombie, [])])
    with pytest.raises(FencedError):
        site.store.due([zombie], 1, 10)
    assert (site.store.load([(heir, ["a{1}:b"])]), site.counts()) == ([b""], {})


def test_of_partitions_committed_together_only_the_fenced_one_fails(site):
    lost, kept = (site.store.claim(partition, Topic("id", 2)) for partition in range(2))
    site.store.claim(0, Topic("id", 2))
    with pytest.raises(FencedError, match="partition 0"):
        site.store.commit([(lost, change(7)), (kept, change(8))], DAY)
    assert (lost.offset, kept.offset) == (0, 8)
    assert site.counts() == site.store.written().counts == {"accepted": 1}


def test_a_commit_that_is_sent_twice_counts_once(site):
    lease = site.store.claim(0, LAYOUT)
    site.store.commit([(lease, change(7))], DAY)
    lease.offset = 0
    with pytest.raises(FencedError):
        site.store.commit([(lease, change(7))], DAY)
    assert site.counts() == {"accepted": 1}


def test_due_visitors_come_and_go_in_any_number(site):
    lease, visitors = site.store.claim(0, LAYOUT), [f"u{i}" for i in range(9000)]
    site.store.commit([(lease, Commit(1, {}, visitors, [b"s"] * 9000, range(9000)))], DAY)
    assert site.store.due([lease], 1, 10) == [{b"u0": 0, b"u1": 1}]
    site.store.commit([(lease, Commit(2, {}, visitors[1:], [b"s"] * 8999, [-1] * 8999))], DAY)
    assert site.store.due([lease], 10**6, 10) == [{b"u0": 0}]


def test_a_redis_that_would_evict_is_refused(site):
    server = redis.Redis.from_url(site.redis)
    server.config_set("maxmemory-policy", "volatile-lru")
    try:
        with pytest.raises(NextclickError, match="noeviction"):
            site.counts()
    finally:
        server.config_set("maxmemory-policy", "noeviction")
