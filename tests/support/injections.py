"""The faults that the harness injects. Each returns once the fault has ended."""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import NewPartitions

from nextclick.stack.server import Server
from tests.support.harness import BURST, BURST_S, PROBE, Harness
from tests.support.servers import redis_client


def crash(server: Server, down_s: float = 0, meanwhile: Callable[[], object] = lambda: None) -> None:
    server.process.kill()
    server.process.wait()
    meanwhile()
    time.sleep(down_s)
    server.start()
    server.wait_until_ready()


def kill(h: Harness) -> None:
    with h.mid_stream():
        h.take_worker().kill()


def terminate(h: Harness) -> None:
    with h.mid_stream():
        h.terminate(h.take_worker())


def join_and_leave(h: Harness) -> None:
    h.add_worker()
    while not all(h.ready()):
        h.auditor.send(BURST // 2, BURST_S)
    terminate(h)


def freeze(h: Harness) -> None:
    """A worker sleeps until the other has taken its partitions and moved on, then wakes with old leases."""
    frozen = h.random.choice(list(h.workers))
    with h.mid_stream():
        frozen.send_signal(signal.SIGSTOP)
    h.settle()
    h.auditor.send(PROBE)
    h.settle()
    with h.mid_stream():
        frozen.send_signal(signal.SIGCONT)


def broker_restart(h: Harness) -> None:
    with h.mid_stream():
        crash(h.servers.brokers[0], h.random.uniform(0, 3))


def broker_loss(h: Harness) -> None:
    """One of three is gone, and the stream must flow without it. It is back for the next fault."""
    broker = h.random.choice(h.servers.brokers)
    for lost in h.servers.brokers:
        if lost.process.poll() is not None:
            lost.start()
            lost.wait_until_ready()

    def in_sync() -> bool:
        topics = h.site.admin.list_topics(timeout=30).topics.values()
        return all(len(partition.isrs) == 3 for topic in topics for partition in topic.partitions.values())

    h.site.wait_for(in_sync, pause_s=0.5)
    with h.mid_stream():
        broker.process.kill()


def redis_older(h: Harness) -> None:
    server = h.random.choice(h.servers.redises)
    with h.mid_stream():
        redis_client(server).save()
    with h.mid_stream():
        crash(server)


def redis_empty(h: Harness) -> None:
    server = h.random.choice(h.servers.redises)
    snapshot = Path(redis_client(server).config_get("dir")["dir"], "dump.rdb")
    with h.mid_stream():
        crash(server, meanwhile=lambda: snapshot.unlink(missing_ok=True))


def redis_full(h: Harness) -> None:
    clients = [redis_client(server) for server in h.servers.redises]
    with h.mid_stream():
        for client in clients:
            client.config_set("maxmemory", 1)
        time.sleep(h.random.uniform(1, 3))
        for client in clients:
            client.config_set("maxmemory", 0)


def redis_unreachable(h: Harness) -> None:
    """For longer than a command may take, so some that timed out are carried out after all."""
    with h.mid_stream():
        for server in h.servers.redises:
            server.process.send_signal(signal.SIGSTOP)
        h.site.wait_for(lambda: not any(h.ready()), 30)
        time.sleep(h.random.uniform(0, 7))
        for server in h.servers.redises:
            server.process.send_signal(signal.SIGCONT)


def redis_failover(h: Harness) -> None:
    """The replica takes over the address. The old primary keeps its connections, and is read-only."""
    assert h.servers.pair
    h.servers.pair.wait_for_replica()
    with h.mid_stream():
        h.servers.pair.fail_over()


def sentinel_failover(h: Harness) -> None:
    assert h.servers.pair
    h.servers.pair.wait_for_replica()
    with h.mid_stream():
        h.servers.pair.fail_over_by_sentinel()


def aborted_transactions(h: Harness) -> None:
    producer = h.site.producer(transactional_id=h.site.name)
    producer.init_transactions(60)
    for commit in h.random.sample([True, True, False, False], 4):
        producer.begin_transaction()
        records = h.auditor.burst(BURST // 4, 0.1, producer)
        if commit:
            producer.commit_transaction(60)
            h.auditor.sent += records
        else:
            producer.abort_transaction(60)


def topic_recreated(h: Harness) -> None:
    """Its offsets start again. New visitors use them, so that the audit can tell their lists apart."""
    site = h.site
    site.admin.delete_topics([site.clicks])[site.clicks].result()
    with suppress(KafkaException):  # a worker may have created it already
        site.create_topic(site.clicks, 3, len(h.servers.brokers))
    h.auditor.use_new_visitors()
    h.auditor.send(BURST)


def more_partitions(h: Harness) -> None:
    site, count = h.site, len(h.site.partitions(h.site.clicks)) + 1
    with h.mid_stream():
        site.admin.create_partitions([NewPartitions(site.clicks, count)])[site.clicks].result()
        site.wait_for(lambda: len(site.partitions(site.clicks)) == count)


def _stop_all(h: Harness) -> None:
    for _ in h.ready():
        h.terminate(h.take_worker())


def records_expired(h: Harness) -> None:
    """Retention deletes clicks that no worker has read. They are gone, and the worker must say which."""
    _stop_all(h)
    expired, site = h.auditor.burst(PROBE), h.site
    h.auditor.expired += expired
    if h.random.random() < 0.5:  # by Kafka's defaults, both last a week
        _forget_group(h)
    ends = {sent.partition: sent.offset + 1 for sent in sorted(expired, key=lambda sent: sent.offset)}
    site.delete_records(site.clicks, ends)
    h.ensure_workers()
    for partition, end in ends.items():
        if f"to {end - 1} of {site.clicks} partition {partition} were deleted unread" not in site.log():
            raise RuntimeError(f"no worker logged the loss in partition {partition}")


def _forget_group(h: Harness) -> None:
    def deleted() -> bool:  # not while a killed worker still counts as a member
        if error := h.site.admin.delete_consumer_groups([h.site.name])[h.site.name].exception():
            print(f"waiting to delete the group: {error}", file=sys.stderr)
        return error is None

    h.site.wait_for(deleted, pause_s=2)


def group_offsets_expired(h: Harness) -> None:
    """Kafka forgets an idle group, so all click topics are read again from their start."""
    _stop_all(h)
    _forget_group(h)
    h.auditor.send(BURST)
    h.ensure_workers()


ON_WORKERS = (kill, terminate, join_and_leave, freeze)
ON_REDIS = (redis_older, redis_empty, redis_full, redis_unreachable)
ON_TOPICS = (aborted_transactions, topic_recreated, more_partitions, records_expired, group_offsets_expired)
