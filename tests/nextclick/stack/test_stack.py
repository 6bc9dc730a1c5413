import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from uuid import uuid4

import psutil
import pytest
from confluent_kafka import Consumer, Producer
from redis import Redis

from nextclick.stack import local_stack
from streams.errors import NextclickError
from tests.support.installation import PATIENCE_S

STACK_OWNER = """
from nextclick.stack import local_stack
with local_stack() as servers:
    print("ready", flush=True)
    servers.wait()
"""


def running(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def test_kafka_delivers_a_committed_transaction_and_hides_an_aborted_one(servers):
    name = f"stack-{uuid4()}"
    producer = Producer({"bootstrap.servers": servers.kafka, "transactional.id": name})
    producer.init_transactions(30)
    for value, finish in [(b"aborted", producer.abort_transaction), (b"kept", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce(name, value, partition=0)
        producer.flush(30)
        finish(30)

    consumer = Consumer(
        {"bootstrap.servers": servers.kafka, "group.id": name, "auto.offset.reset": "earliest"}
    )
    consumer.subscribe([name])
    first = consumer.poll(30)
    consumer.close()

    assert first.value() == b"kept"
    assert len(producer.list_topics(name, 30).topics[name].partitions) == 4


def test_redis_answers_and_evicts_nothing(servers):
    with Redis.from_url(servers.redis, decode_responses=True) as redis:
        assert redis.ping()
        assert redis.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}


def test_stack_listens_on_loopback_reports_a_death_and_leaves_nothing():
    before = set(psutil.Process().children())
    handler = signal.getsignal(signal.SIGTERM)

    with pytest.raises(NextclickError, match=r"redis-\d+ at .* by signal 9"), local_stack() as stack:
        children = set(psutil.Process().children()) - before
        sockets = [each for child in children for each in child.net_connections()]
        listeners = [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]
        stack.redis_server.process.kill()
        stack.wait()

    assert listeners == ["127.0.0.1"] * 3  # broker, controller, Redis
    assert running(children) == []
    assert not stack.kafka_server.workspace.folder.exists()
    assert signal.getsignal(signal.SIGTERM) is handler


@pytest.mark.parametrize(("number", "grace_s"), [(signal.SIGTERM, 0), (signal.SIGKILL, PATIENCE_S)])
def test_nothing_outlives_a_signalled_owner(tmp_path, number, grace_s):
    command = [sys.executable, "-c", STACK_OWNER]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, start_new_session=True) as owner:
        try:
            assert owner.stdout.readline() == b"ready\n"
            children = psutil.Process(owner.pid).children(recursive=True)
            assert {"java", "redis-server"} <= {child.name() for child in children}
            assert list(tmp_path.iterdir())
        finally:
            os.killpg(owner.pid, number)

    deadline = time.monotonic() + grace_s
    while running(children) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert running(children) == []
    assert list(tmp_path.iterdir()) == []
