"""Faults that come from Kafka's own behaviour. Each adds what it finds to the audit."""

import asyncio
import json
from contextlib import suppress

from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaError
from aiokafka.protocol.commit import OffsetCommitRequest

from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.group import LagGauge, records_by_topic
from tests.support import topic_tools as tools
from tests.support.harness import BURST, PROBE, Harness
from tests.support.injections import crash

_PRODUCTS = [f"i{number}" for number in range(50)]  # a quarter of those that visitors click
_PADDING_RECORDS = 400_000


def _clicks_are_committed(h: Harness) -> bool:
    settings = tools.settings_of(h.site)

    async def lag() -> int:
        async with Cluster.connect(settings) as cluster, (gauge := LagGauge(settings, cluster)).connected():
            return records_by_topic(await gauge.read())[h.site.clicks]

    with suppress(KafkaError, TimeoutError):
        return asyncio.run(lag()) == 0
    return False


def _pad_offsets_topic(h: Harness) -> None:
    """Commit for other groups, as on a shared cluster, so that the coordinator takes a while to load."""
    offsets = [(h.site.events, [(0, 0, "")] * 5000)]

    async def commit(group: str) -> None:
        client = AIOKafkaClient(bootstrap_servers=h.site.kafka)
        try:
            await client.bootstrap()
            for _ in range(20):
                await client.send(client.get_random_node(), OffsetCommitRequest(group, -1, "", -1, offsets))
        finally:
            await client.close()

    def padded() -> bool:
        if not (enough := h.site.size("__consumer_offsets") >= _PADDING_RECORDS):
            for group in ("other-0", "other-1"):  # one for each partition of the offsets topic
                asyncio.run(commit(group))
        return enough

    h.site.wait_for(padded)


def coordinator_loading(h: Harness) -> None:
    """Workers fetch their offsets while a restarted broker loads them. No committed click is read again."""
    _pad_offsets_topic(h)
    h.auditor.send(BURST // 4)
    h.site.wait_for(lambda: _clicks_are_committed(h), pause_s=0.2)
    earlier = {sent.value for sent in h.auditor.sent if sent.outcome == "rejected"}
    with tools.new_records(h.site, h.site.dead_letters) as dead_letters:
        crash(h.servers.brokers[0])  # with no batch under way, so that the workers claim again at once
        h.note_cause_over()
        h.auditor.send(PROBE)
        h.settle()
    h.auditor.noted["repeated_letters"] += sum(record.value() in earlier for record in dead_letters)


def _write_products(h: Harness, *, deleted: bool) -> None:
    producer, topic = h.site.producer(), tools.settings_of(h.site).catalog_topic
    for item in _PRODUCTS:
        producer.produce(topic, None if deleted else json.dumps({"item_id": item}), item, partition=0)
    producer.flush(60)


def catalog_compacted(h: Harness) -> None:
    """Compaction drops tombstones and empties a transaction's marker; then a new worker reads the topic."""
    site, topic = h.site, tools.settings_of(h.site).catalog_topic
    tools.set_config(site, topic, {"delete.retention.ms": "86400000"})
    before = site.size(topic)
    _write_products(h, deleted=True)
    with suppress(TimeoutError):  # a real cap leaves the workers days to react
        site.wait_for(lambda: site.size(topic) >= before + 2 * len(_PRODUCTS), 10)
    tools.abandon_transaction(site, topic)
    tools.set_config(site, topic, tools.EAGER_COMPACTION)
    if not tools.compact(site, topic):
        raise RuntimeError("compaction left no empty control batch")
    tools.set_config(site, topic, {"delete.retention.ms": "86400000", "segment.ms": "86400000"})
    h.terminate(h.take_worker())
    h.ensure_workers()
    with tools.new_records(site, site.lists) as lists:
        h.auditor.send(BURST // 2)
        h.settle()
    shown = (item["item_id"] for answer in lists for item in json.loads(answer.value() or b"")["items"])
    h.auditor.noted["deleted_in_lists"] += sum(item in _PRODUCTS for item in shown)
    _write_products(h, deleted=False)


def message_limits(h: Harness) -> None:
    """Every topic takes only small records for a while, and each click must get its outcome meanwhile."""
    site, settings = h.site, tools.settings_of(h.site)
    others = (site.events, site.sessions, site.dead_letters, settings.signals, settings.snapshots)
    limits = {site.lists: "900"} | dict.fromkeys(others, "8000")
    usual = {topic: tools.config_of(site, topic)["max.message.bytes"] for topic in limits}
    with h.mid_stream():
        for topic, limit in limits.items():
            tools.set_config(site, topic, {"max.message.bytes": limit})
    h.auditor.send(BURST // 2)
    h.settle()
    h.auditor.noted["blocked_records"] += max(0, len(h.auditor.sent) - site.counts().total())
    for topic, limit in usual.items():
        tools.set_config(site, topic, {"max.message.bytes": limit})


def compacted_topics_deleted(h: Harness) -> None:
    """They must come back compacted, also when a shop's producer has the broker create one first."""
    site, settings = h.site, tools.settings_of(h.site)
    topics = (settings.catalog_topic, settings.erasures)

    def uncompacted() -> int:
        return sum(tools.config_of(site, topic).get("cleanup.policy") != "compact" for topic in topics)

    with h.mid_stream():
        for topic in topics:
            tools.delete_topic(site, topic)
        if h.random.random() < 0.5:
            _write_products(h, deleted=False)
    with suppress(TimeoutError):
        site.wait_for(lambda: not uncompacted(), 30)
    h.auditor.noted["uncompacted_topics"] += uncompacted()


ON_KAFKA = (coordinator_loading, catalog_compacted, message_limits, compacted_topics_deleted)
