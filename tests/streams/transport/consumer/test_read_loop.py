"""The read loop against a real Kafka. The tests play the parts of Faust and of the agents."""

import asyncio
import functools
from contextlib import asynccontextmanager

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from streams.settings import KafkaSettings
from streams.transport.consumer import fetching, read_loop
from streams.transport.consumer.read_loop import ReadLoop
from streams.transport.consumer.work import Claim
from streams.transport.kafka.cluster import Cluster, client_options, consuming
from tests.support.kafka_topic import ScratchTopic

TIMEOUT_S = 30


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(fetching, "_POLL_MS", 30)
    monkeypatch.setattr(read_loop, "_RETRY_S", 0.02)
    monkeypatch.setattr(read_loop, "_RELEASE_S", 0.3)
    monkeypatch.setattr(read_loop, "_CHECK_TOPICS_EVERY_S", 0)
    monkeypatch.setattr(read_loop, "_COMMIT_EVERY_S", float("inf"))


class Reader:
    """Resumes where `finished` says, as a stage does from Redis, or else at the group's offset."""

    work_bytes = 10_000

    def __init__(self, topic):
        self.topics, self.finished, self.claims = [topic], {}, []

    async def claim(self, partition, topic, committed):
        group_offset = committed.offset if committed and committed.metadata == topic.id else -1
        offset = self.finished.get(partition.partition, max(group_offset, 0))
        self.claims.append(Claim(partition, offset, group_offset, topic.id, -1))
        return self.claims[-1]


class Worker:
    def __init__(self, topic, cluster, consumer):
        self.topic, self.cluster, self.consumer = topic, cluster, consumer
        self.reader = Reader(topic.name)
        self.loop = ReadLoop(topic.name, cluster, [self.reader])

    def assign(self, *numbers):
        partitions = [TopicPartition(self.topic.name, number) for number in numbers]
        self.consumer.assign(partitions)
        self.loop.assign(partitions, lambda step: step(self.consumer))

    async def next_work(self):
        while not (works := await self.loop.next()):
            assert not self.loop.failure.done()
        (work,) = works
        return work

    async def read(self, count):
        """Finish works until they have held `count` records, and return their values."""
        found = []
        while len(found) < count:
            found += values(work := await self.next_work())
            await finish(work)
        return found

    async def committed(self):
        partitions = [TopicPartition(self.topic.name, number) for number in range(2)]
        found = await self.cluster.committed(self.topic.name, partitions)
        return {partition.partition: at.offset for partition, at in found.items()}


def values(work):
    return [record.value.decode() for piece in work.slices for record in piece.records]


async def finish(work):
    work.finish_with(asyncio.sleep(0))
    assert await work.done is None


@asynccontextmanager
async def working(site, **options):
    topic, settings = ScratchTopic(site, partitions=2), KafkaSettings(kafka=site.kafka)
    consumer = AIOKafkaConsumer(
        **client_options(settings),
        **{"group_id": topic.name, "enable_auto_commit": False, "auto_offset_reset": "none"},
        **{"isolation_level": "read_committed", "fetch_max_wait_ms": 10, "retry_backoff_ms": 20},
        **options,
    )
    async with Cluster.connect(settings) as cluster, consuming(consumer, []), asyncio.timeout(TIMEOUT_S):
        yield Worker(topic, cluster, consumer)


def on_event_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@on_event_loop
async def test_only_assigned_partitions_are_claimed_and_each_is_read_from_its_claims_offset(site):
    async with working(site) as worker:
        worker.topic.write(0, "a0", "a1", "a2")
        worker.topic.write(1, "b0")
        worker.reader.finished[0] = 1
        worker.assign(0)
        assert await worker.read(2) == ["a1", "a2"]
        assert await worker.loop.next() == []
        assert [(claim.partition.partition, claim.offset) for claim in worker.reader.claims] == [(0, 3)]
        assert worker.loop.progress.unready() is None


@pytest.mark.parametrize("fetch_bytes", [1, 10_000], ids=["backlog", "caught up"])
@on_event_loop
async def test_no_work_is_handed_out_while_one_is_in_flight(site, fetch_bytes):
    async with working(site, max_partition_fetch_bytes=fetch_bytes) as worker:
        worker.topic.write(0, "a0")
        worker.topic.write(0, "a1")
        worker.assign(0)
        first = await worker.next_work()
        worker.topic.write(0, "a2")
        second = asyncio.create_task(worker.next_work())
        await asyncio.sleep(0.3)
        assert not second.done()

        await finish(first)
        await finish(await second)
        found = values(first) + values(await second)
        assert found + await worker.read(3 - len(found)) == ["a0", "a1", "a2"]


@on_event_loop
async def test_finished_offsets_are_committed_while_reading_goes_on(site, monkeypatch):
    monkeypatch.setattr(read_loop, "_COMMIT_EVERY_S", 0)
    async with working(site) as worker:
        worker.topic.write(0, "a0", "a1")
        worker.assign(0)
        await worker.read(2)
        while worker.reader.claims[-1].committed < 0:
            await worker.loop.next()
        assert await worker.committed() == {0: 2}


@pytest.mark.parametrize("fetch_bytes", [1, 10_000], ids=["backlog", "caught up"])
@on_event_loop
async def test_failed_work_is_read_again_under_a_new_claim(site, fetch_bytes):
    async with working(site, max_partition_fetch_bytes=fetch_bytes) as worker:
        worker.topic.write(0, "a0")
        worker.topic.write(0, "a1")  # under a backlog it is prefetched, and must not overtake a0
        worker.assign(0)
        failed = await worker.next_work()
        with failed.attempt():
            raise ConnectionError("the server went away")
        assert await worker.read(2) == ["a0", "a1"]
        assert worker.reader.claims[-1] is not failed.slices[0].claim
        assert worker.loop.transient_errors["other"] == 1
        assert not worker.loop.failure.done()


@on_event_loop
async def test_an_error_that_is_not_transient_stops_the_worker(site):
    async with working(site) as worker:
        worker.topic.write(0, "a0")
        worker.assign(0)
        (await worker.next_work()).end(bug := ValueError("a bug"))
        await worker.loop.next()
        assert worker.loop.failure.exception() is bug


@on_event_loop
async def test_a_revoke_commits_work_that_ends_in_time_and_fails_work_that_does_not(site):
    async with working(site) as worker:
        worker.topic.write(0, "a0")
        worker.assign(0)
        (await worker.next_work()).finish_with(asyncio.sleep(0.05))
        await worker.loop.release()
        while await worker.committed() != {0: 1}:  # noqa: ASYNC110 (a slow commit outlasts the revoke)
            await asyncio.sleep(0.01)

        worker.topic.write(0, "a1")
        assert await worker.loop.next() == []
        assert "waiting for the group" in worker.loop.progress.unready()

        worker.assign(0)
        assert values(stuck := await worker.next_work()) == ["a1"]
        await worker.loop.release()
        assert isinstance(stuck.done.result(), TimeoutError)
        assert all(claim.dropped for claim in worker.reader.claims)
        assert await worker.committed() == {0: 1}

        worker.assign(0)
        assert await worker.read(1) == ["a1"]


@on_event_loop
async def test_a_recreated_topic_is_read_from_its_start(site):
    async with working(site) as worker:
        worker.topic.write(0, "old0", "old1")
        worker.assign(0)
        await worker.read(2)
        worker.topic.recreate()
        worker.topic.write(0, "new0", "new1", "new2")  # past the old offset, so Kafka raises no error
        assert (await worker.read(1))[0] == "new0"
        assert len({claim.metadata for claim in worker.reader.claims}) == 2


@on_event_loop
async def test_a_partition_is_claimed_once_it_exists(site):
    async with working(site, metadata_max_age_ms=100) as worker:
        worker.assign(2)
        assert (await worker.loop.next(), worker.reader.claims) == ([], [])
        worker.topic.grow(3)
        worker.topic.write(2, "c0")
        assert await worker.read(1) == ["c0"]


@on_event_loop
async def test_offsets_that_were_deleted_unread_are_skipped_and_counted_once(site):
    async with working(site) as worker:
        worker.topic.write(0, "a0", "a1", "a2", "a3")
        await asyncio.to_thread(site.delete_records, worker.topic.name, {0: 3})
        claim = worker.reader.claim

        async def claim_after_offset_1(*arguments):
            (found := await claim(*arguments)).read_until = 1
            return found

        worker.reader.claim = claim_after_offset_1
        worker.assign(0)
        (await worker.next_work()).end(ConnectionError())
        assert await worker.read(1) == ["a3"]
        assert worker.loop.lost() == {worker.topic.name: 2}
