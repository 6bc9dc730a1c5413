"""The topic follower against a real Kafka."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from streams.settings import KafkaSettings
from streams.transport.kafka import follower as module
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.follower import Follower
from tests.support.kafka_topic import ScratchTopic, until


@pytest.fixture
def topic(site, monkeypatch):
    monkeypatch.setattr(module, "_CHECK_TOPICS_EVERY_S", 0.05)
    return ScratchTopic(site, partitions=2)


class Handler:
    def __init__(self):
        self.values, self.reported, self.failures_left = [], [], 0

    async def __call__(self, records):
        if self.failures_left:
            self.failures_left -= 1
            raise ValueError("not now")
        self.values += [record.value.decode() for record in records]

    async def report(self, error):
        self.reported.append(error)
        await asyncio.sleep(0.02)


@asynccontextmanager
async def following(site, topic):
    settings, handler = KafkaSettings(kafka=site.kafka), Handler()
    async with Cluster.connect(settings) as cluster:
        follower = Follower(settings, cluster, {topic.name: handler})
        async with follower.caught_up():
            task = asyncio.create_task(follower.follow(handler.report))
            try:
                yield handler
            finally:
                task.cancel()


def test_it_starts_with_all_that_the_topic_holds_and_then_follows(site, topic, monkeypatch):
    monkeypatch.setattr(module, "_MAX_RECORDS", 1)
    topic.write(0, "a0", "a1")
    topic.write(1, "b0")

    async def run():
        async with following(site, topic) as handler:
            assert sorted(handler.values) == ["a0", "a1", "b0"]
            topic.write(0, "a2")
            await until(lambda: "a2" in handler.values)
            assert [value for value in handler.values if value != "b0"] == ["a0", "a1", "a2"]

    asyncio.run(run())


def test_a_new_partition_is_read_and_the_old_ones_are_not_read_again(site, topic):
    topic.write(0, "a0")

    async def run():
        async with following(site, topic) as handler:
            topic.grow(3)
            topic.write(2, "c0")
            await until(lambda: "c0" in handler.values)
            topic.write(0, "a1")
            await until(lambda: "a1" in handler.values)
            assert handler.values == ["a0", "c0", "a1"]

    asyncio.run(run())


def test_a_recreated_topic_is_read_from_its_start(site, topic):
    topic.write(0, "old0", "old1")

    async def run():
        async with following(site, topic) as handler:
            topic.recreate()
            topic.write(0, "new0", "new1", "new2")  # past the old offset, so Kafka raises no error
            await until(lambda: handler.values[-3:] == ["new0", "new1", "new2"])

    asyncio.run(run())


def test_a_handlers_error_is_reported_and_the_whole_fetch_is_read_again(site, topic):
    topic.write(0, "a0")

    async def run():
        async with following(site, topic) as handler:
            handler.failures_left = 2
            topic.write(0, "a1")
            topic.write(1, "b0")
            await until(lambda: len(handler.values) >= 3)
            assert sorted(handler.values) == ["a0", "a1", "b0"]
            assert [str(error) for error in handler.reported] == ["not now"] * 2

    asyncio.run(run())


def test_a_topic_whose_server_is_down_is_waited_for_and_holds_up_no_other(site, topic, monkeypatch):
    monkeypatch.setattr(module, "_RETRY_S", 0.01)
    site.create_topic(other := f"{site.name}-other", 1)
    site.send([b"b"], other)
    topic.write(0, "a")
    settings, waiting, free, tries = KafkaSettings(kafka=site.kafka), Handler(), Handler(), []

    async def handle(records):
        tries.append(records)
        if not free.values or len(tries) < 3:
            raise ConnectionError("down")
        await waiting(records)

    async def run():
        async with Cluster.connect(settings) as cluster:
            follower = Follower(settings, cluster, {topic.name: handle, other: free})
            async with asyncio.timeout(60), follower.caught_up():
                assert (waiting.values, free.values) == (["a"], ["b"])

    asyncio.run(run())
