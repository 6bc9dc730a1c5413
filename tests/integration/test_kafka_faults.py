"""A coordinator that loads, deleted topics, and what compaction leaves of a catalogue."""

import asyncio
import json
import time
from contextlib import aclosing, asynccontextmanager

import pytest
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition, errors
from aiokafka.protocol.commit import OffsetFetchRequest, OffsetFetchResponse_v3

from inference.catalog.index import Catalog
from nextclick.cli.commands.catalog import send_changes
from nextclick.runtime.catalog_feed import CatalogFeed
from nextclick.runtime.topics import topic_configs
from streams.transport.kafka.cluster import Cluster, client_options, consuming
from streams.transport.kafka.follower import Follower
from streams.transport.kafka.producer import Producer
from streams.transport.kafka.scan import scanning
from streams.transport.kafka.topic_ids import TopicIdsRequest
from streams.transport.one_thread import OneThread
from tests.support import topic_tools as tools


@pytest.fixture
def settings(site):
    return tools.settings_of(site)


def answer_with(monkeypatch, kind, change):
    """Change Kafka's responses to one kind of request."""
    send = AIOKafkaClient.send

    async def changed(client, node, request, **options):
        response = await send(client, node, request, **options)
        return change(response) if isinstance(request, kind) else response

    monkeypatch.setattr(AIOKafkaClient, "send", changed)


@pytest.mark.parametrize(
    ("topics", "code", "error"),
    [
        ([], 14, errors.GroupLoadInProgressError),
        ([], 16, errors.NotCoordinatorForGroupError),
        ([("clicks", [(0, -1, "", 29)])], 0, errors.TopicAuthorizationFailedError),
    ],
)
def test_offsets_that_cannot_be_read_are_not_taken_for_none(site, settings, monkeypatch, topics, code, error):
    async def committed():
        async with Cluster.connect(settings) as cluster:
            return await cluster.committed(site.name, [TopicPartition(site.clicks, 0)])

    def has_coordinator():
        try:
            return asyncio.run(committed()) == {}
        except errors.KafkaError:
            return False

    site.create_topic(site.clicks, 1)
    site.wait_for(has_coordinator)
    answer_with(monkeypatch, OffsetFetchRequest, lambda _: OffsetFetchResponse_v3(0, topics, code))
    with pytest.raises(error):
        asyncio.run(committed())


def test_a_topic_that_cannot_be_described_is_not_taken_for_missing(site, settings, monkeypatch):
    def leaderless(response):
        response.topics = [(errors.LeaderNotAvailableError.errno, *rest) for _, *rest in response.topics]
        return response

    async def describe():
        async with Cluster.connect(settings) as cluster:
            await cluster.describe([site.clicks])

    answer_with(monkeypatch, TopicIdsRequest, leaderless)
    with pytest.raises(errors.LeaderNotAvailableError):
        asyncio.run(describe())


def test_describing_a_topic_does_not_create_it(site, settings):
    async def describe():
        consumer = AIOKafkaConsumer(**client_options(settings))
        async with consuming(consumer, []), Cluster.connect(settings) as cluster:
            await consumer._client.add_topic(site.lists)
            await cluster.ensure({site.sessions: {}})  # the controller takes requests in order

    asyncio.run(describe())
    assert site.partitions(site.lists) == []


@asynccontextmanager
async def following(settings):
    """Read the catalogue topic, as a starting worker does."""
    async with Cluster.connect(settings) as cluster, aclosing(Producer(settings)) as sender:
        await cluster.ensure(topic_configs(settings, settings.catalog_topic))
        feed = CatalogFeed(settings, cluster, sender, catalog := Catalog(), OneThread("test"))
        follower = Follower(settings, cluster, {settings.catalog_topic: feed.apply})
        async with follower.caught_up():
            yield cluster, follower, feed, catalog


def write(site, topic, item, *, deleted=False, partition=0, **options):
    producer = site.producer()
    value = None if deleted else json.dumps({"item_id": item})
    producer.produce(topic, value, item, partition=partition, **options)
    assert producer.flush(60) == 0


def test_deleted_topics_come_back_with_their_configs_and_are_followed(site, settings):
    topic = settings.catalog_topic

    async def run():
        async with following(settings) as (cluster, follower, _, catalog):
            await cluster.ensure(topic_configs(settings, settings.erasures, site.lists))
            before = {name: tools.config_of(site, name) for name in (topic, settings.erasures, site.lists)}
            for name in before:
                tools.delete_topic(site, name)
            site.wait_for(lambda: not any(map(site.partitions, before)))
            write(site, topic, "tent")  # which has the broker create the topic
            assert tools.config_of(site, topic)["cleanup.policy"] == "delete"

            task = asyncio.create_task(follower.follow(lambda _: asyncio.sleep(0.1)))
            await asyncio.to_thread(site.wait_for, lambda: catalog.revision > 0, 30)
            task.cancel()
            assert catalog.item("tent")
            assert {name: tools.config_of(site, name) for name in before} == before

    asyncio.run(run())


@pytest.mark.parametrize("config", [{}, {"retention_ms": "86400000"}])
def test_an_uncompacted_catalogue_is_warned_of_and_left_as_it_is(site, settings, caplog, config):
    async def start():
        async with following(settings):
            pass

    site.create_topic(settings.catalog_topic, 1, **config)
    before = tools.config_of(site, settings.catalog_topic)
    asyncio.run(start())
    assert tools.config_of(site, settings.catalog_topic) == before
    assert "cleanup.policy=delete" in caplog.text


def test_no_marker_is_written_where_tombstones_last(site, settings):
    async def mark():
        async with following(settings) as (_, _, feed, _):
            await feed.mark_deletions()

    asyncio.run(mark())
    write(site, settings.catalog_topic, "tent", deleted=True)
    asyncio.run(mark())
    assert site.size(settings.catalog_topic) == 1


def test_a_compacted_catalogue_is_read_past_empty_markers_and_deleted_items_stay_deleted(site, settings):
    topic, hour_ago_ms = settings.catalog_topic, int(time.time() - 3600) * 1000
    site.create_topic(topic, 2, cleanup_policy="compact")
    gone, back = ["gone", "by-route", "elsewhere"], ["back", "back-slow-clock", "back-elsewhere"]
    for item in (*gone, *back):
        write(site, topic, item, partition=int(item == "elsewhere"), timestamp=hour_ago_ms)
    for item in ("gone", "elsewhere", *back):
        write(site, topic, item, deleted=True, timestamp=hour_ago_ms + 1000)
    tools.abandon_transaction(site, topic)

    async def mark_while_items_are_added_again():
        async with following(settings) as (_, _, feed, _), aclosing(Producer(settings)) as sender:
            write(site, topic, "back")
            write(site, topic, "back-slow-clock", timestamp=hour_ago_ms)
            write(site, topic, "back-elsewhere", partition=1)
            await feed.mark_deletions()
            await send_changes(settings, sender, {"by-route": None})

    async def restart():
        async with following(settings) as (cluster, _, feed, catalog):
            size = site.size(topic)
            await feed.mark_deletions()
            assert site.size(topic) == size
            assert [item for item in (*gone, *back) if catalog.shows(item)] == back
            assert catalog.item("aborted") is None
            async with scanning(settings, cluster, topic) as scanner:
                keys = [r.key async for some in scanner.read(TopicPartition(topic, 0), 0) for r in some]
            assert b"back" in keys

    asyncio.run(mark_while_items_are_added_again())
    asyncio.run(restart())
    tools.set_config(site, topic, tools.EAGER_COMPACTION)
    assert tools.compact(site, topic) == 1
    asyncio.run(restart())
