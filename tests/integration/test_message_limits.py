"""No record blocks a partition, however small its topic's max.message.bytes."""

import asyncio
import random
from contextlib import aclosing

import numpy as np
from aiokafka.errors import MessageSizeTooLargeError

from nextclick.stack.server import free_ports
from streams.events import Kind
from streams.repartition.codec import control_rows, pack, unpack
from streams.stages.dead_letters import DeadLetter, send_dead_letters
from streams.stages.events_topic import send_events
from streams.stages.snapshots import read_snapshot, write_snapshot
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.producer import Producer
from tests.support.installation import metric
from tests.support.topic_tools import settings_of
from tests.support.traffic import START_MS

LIMIT = 20_000


def with_producer(site, topic, send):
    """Run `send` against a topic with a small limit, and check that the producer outlives it."""
    settings = settings_of(site)
    site.create_topic(topic, 2, max_message_bytes=str(LIMIT))

    async def run():
        async with Cluster.connect(settings) as cluster, aclosing(Producer(settings)) as sender:
            producer = await sender._started()
            result = await send(sender, settings, cluster)
            assert await sender._started() is producer
            return result

    return asyncio.run(run())


def test_a_snapshot_is_split_and_read_whole(site):
    topic, snapshot = f"{site.name}-snapshots", random.Random(1).randbytes(600_000)

    async def send(sender, settings, cluster):
        await write_snapshot(sender, topic, "layout", snapshot, 7)
        return await read_snapshot(settings, cluster, "layout")

    assert with_producer(site, topic, send) == (snapshot, 7)


def test_events_are_split_in_order(site):
    visitors = [f"{number:0500}" for number in range(300)]
    records = pack(control_rows(Kind.TICK, [v.encode() for v in visitors], np.arange(300)), [])
    ends = with_producer(site, site.events, lambda sender, *_: send_events(sender, site.events, {0: records}))
    landed = [unpack(record.value())[0]["user_id"].to_pylist() for record in site.records(site.events)]
    assert [visitor for some in landed for visitor in some] == visitors
    assert ends == {0: len(landed)}


def test_only_the_dead_letters_that_are_too_large_are_cut_and_none_is_repeated(site):
    sizes = [10, 3_000_000, LIMIT - 1000, LIMIT + 1, 10]
    letters = [DeadLetter(b"key", b"x" * size, "clicks", 0, offset, 0) for offset, size in enumerate(sizes)]
    with_producer(
        site, site.dead_letters, lambda sender, *_: send_dead_letters(sender, site.dead_letters, letters)
    )
    landed = list(site.records(site.dead_letters))
    assert [[name for name, _ in r.headers()].count("cut") for r in landed] == [0, 1, 0, 1, 0]
    assert [len(r.value()) for r in landed] == [10, 16_384, LIMIT - 1000, LIMIT // 2, 10]


def test_a_record_that_cannot_shrink_fails_alone(site):
    async def send(sender, *_):
        large, small = (sender.send(site.clicks, {0: [(None, b"x" * size, [])]}) for size in (LIMIT, 1))
        return await asyncio.gather(large, small, return_exceptions=True)

    error, ends = with_producer(site, site.clicks, send)
    assert isinstance(error, MessageSizeTooLargeError)
    assert f"over max.message.bytes while writing to {site.clicks}" in str(error)
    assert ends == {0: 1}


def test_a_worker_answers_every_click_with_long_lists_and_small_topics(site):
    """The lists take several pieces, and most are over their topic's limit."""
    (port,) = free_ports(1)
    site.settings |= {"top_k": 200, "partitions": 1, "snapshot_every": "1s"}
    signals, snapshots = f"{site.name}-signals", f"{site.name}-snapshots"
    site.create_topic(site.lists, 1, max_message_bytes="100000")
    for topic, partitions in ((site.sessions, 1), (signals, 1), (snapshots, 2)):
        site.create_topic(topic, partitions, max_message_bytes=str(LIMIT))
    site.create_topic(site.clicks, 1)
    clicks = [
        {"user_id": f"u{n // 50}", "item_id": f"{n}" + '"' * 900, "timestamp": START_MS + n}
        for n in range(200)
    ]
    site.send(({"item_id": click["item_id"]} for click in clicks), settings_of(site).catalog_topic)
    site.send([*clicks, {"user_id": "u0", "item_id": "next-session", "timestamp": START_MS + 10**7}])
    site.start_worker("--port", port)
    site.wait_for(lambda: site.counts()["accepted"] == 201)

    lists, summaries = site.read(site.lists), site.read(site.sessions)
    assert [(a["source"]["offset"], a["user_id"]) for a in lists[:-1]] == [
        (n, f"u{n // 50}") for n in range(200)
    ]
    assert [r.key().decode() for r in site.records(site.lists)] == [answer["user_id"] for answer in lists]
    short = [answer for answer in lists if answer.get("truncated")]
    assert len(short) > 100
    assert all(len(answer["items"]) >= 10 for answer in short)
    assert (summaries[0]["events"], summaries[0]["truncated"]) == (50, True)
    assert summaries[0]["items"][0] == clicks[0]["item_id"]
    site.wait_for(lambda: metric(port, "nextclick_shortened_total") == len(short) + site.size(site.sessions))

    def has_snapshot():
        return any(record.partition() == 1 for record in site.records(snapshots))

    site.wait_for(has_snapshot)
    assert sum(record.value().count(b'"' * 900) for record in site.records(signals)) >= 200
    assert "trying again" not in site.log()
