"""Drives nextclick from outside, as its users do: through its command line, and with another Kafka client."""

import asyncio
import json
import os
import re
import secrets
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from typing import Any, NamedTuple, Self

import aiokafka.admin
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec
from prometheus_client.parser import text_string_to_metric_families

from streams.settings import BehaviourSettings, StateSettings
from streams.state.store import StateStore
from streams.visitors.behaviour import Behaviour
from streams.visitors.profile import describe_visitor

PATIENCE_S = 120  # a first start compiles the kernels
CHECKOUT = Path(__file__).parents[2]
_QUIET = {"log_level": 0}
_ARCHIVED = pa.schema(
    {"user_id": pa.string(), "timestamp": pa.int64()}
    | dict.fromkeys(("item_id", "event_type", "event_id", "query"), pa.string())
    | {"value": pa.float32()}
)


class Reply(NamedTuple):
    status: int
    text: str
    headers: HTTPMessage

    def json(self) -> Any:
        return json.loads(self.text)


def call(
    port: int,
    method: str,
    path: str,
    body: bytes | Iterable[bytes] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout_s: float = 60,
) -> Reply:
    """Make one request of a server on this machine."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=timeout_s)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.read().decode(), response.headers)


def fetch(port: int, path: str) -> tuple[int | None, str]:
    """Return the status and body that a server on this machine answers with, if it answers."""
    with suppress(OSError):
        return call(port, "GET", path, timeout_s=5)[:2]
    return None, ""


def probe(port: int, path: str) -> int | None:
    return fetch(port, path)[0]


def metric(port: int, name: str) -> float:
    """Return the sum of a metric's samples."""
    families = text_string_to_metric_families(fetch(port, "/metrics")[1])
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def cpu_s(*pids: int) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def _dotted(config: Mapping[str, Any]) -> dict[str, Any]:
    return {name.replace("_", "."): value for name, value in config.items()}


class Installation:
    """One nextclick with names of its own, so that many can share a Kafka and a Redis."""

    def __init__(self, kafka: str, redis: str, folder: Path, **settings: object) -> None:
        self.kafka, self.redis, self.folder = kafka, redis, folder
        self.name = f"t{secrets.token_hex(4)}"
        self.clicks, self.events, self.lists, self.sessions, self.dead_letters = (
            f"{self.name}-{topic}" for topic in ("clicks", "events", "lists", "sessions", "dead-letters")
        )
        self.settings: dict[str, object] = {
            **{"kafka": kafka, "redis": redis, "name": self.name, "models": folder / "models"},
            **{"clicks_topic": self.clicks, "recommendations_topic": self.lists},
            **{"sessions_topic": self.sessions, "dead_letters_topic": self.dead_letters},
            "catalog_topic": f"{self.name}-catalog",
            **settings,
        }
        self.posted = f"{self.name}-posted"
        self.source = CHECKOUT  # the source tree that commands run
        self.workers: list[subprocess.Popen[bytes]] = []
        self._ends: dict[str, dict[TopicPartition, Any]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.kill()
            worker.wait()

    def command(self, arguments: Iterable[object], module: str = "nextclick") -> dict[str, Any]:
        """Return what `subprocess` needs to run a module with this installation's settings."""
        variables = {f"NEXTCLICK_{name.upper()}": str(value) for name, value in self.settings.items()}
        variables["PYTHONPATH"] = str(self.source)
        command = [sys.executable, "-m", module, *map(str, arguments)]
        return {"args": command, "env": os.environ | variables, "cwd": self.folder}

    def run(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(**self.command(arguments), capture_output=True, text=True, timeout=900)
        if check and done.returncode:
            raise RuntimeError(f"nextclick {arguments[0]} failed: {done.stderr}")
        return done

    def measure(self, *arguments: object) -> dict[str, float]:
        """Run a command to its end, and return its wall time, CPU time and peak memory."""
        started, process = time.perf_counter(), self.start(*arguments)
        # Not `ru_maxrss`: a child's starts from its parent's.
        status, peak_kb = Path(f"/proc/{process.pid}/status"), 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak_kb = max([peak_kb, *map(int, re.findall(r"VmHWM:\s*(\d+)", status.read_text()))])
            time.sleep(0.01)
        self.workers.remove(process)
        process.returncode, usage = os.waitstatus_to_exitcode(ended[1]), ended[2]
        if process.returncode:
            raise RuntimeError(f"nextclick {arguments[0]} failed: {self.log()[-2000:]}")
        seconds = time.perf_counter() - started
        return {
            "seconds": seconds,
            "cpu_s": usage.ru_utime + usage.ru_stime,
            "memory_gb": peak_kb * 1024 / 1e9,
        }

    def start(self, *arguments: object, module: str = "nextclick") -> subprocess.Popen[bytes]:
        with (self.folder / "workers.log").open("ab") as log:
            process: subprocess.Popen[bytes] = subprocess.Popen(
                **self.command(arguments, module), stdout=log, stderr=log
            )
        self.workers.append(process)
        return process

    def start_worker(self, *arguments: object) -> subprocess.Popen[bytes]:
        return self.start("worker", *arguments)

    def start_server(self, port: int, *arguments: object) -> subprocess.Popen[bytes]:
        """Start `serve`, and return once it answers. It ends and logs with the workers."""
        server = self.start("serve", "--port", port, *arguments)
        self.wait_for(lambda: probe(port, "/healthz"), 2 * PATIENCE_S)
        return server

    def stop(self, *processes: subprocess.Popen[bytes]) -> None:
        """Send SIGTERM, and wait for a clean exit."""
        for process in processes:
            process.terminate()
        for process in processes:
            if process.wait(PATIENCE_S):
                raise RuntimeError(f"a process exited with {process.returncode}:\n{self.log()[-2000:]}")

    def log(self) -> str:
        path = self.folder / "workers.log"
        return path.read_text() if path.exists() else ""

    def wait_for(
        self, condition: Callable[[], object], seconds: float = PATIENCE_S, pause_s: float = 0.02
    ) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            crashed = self.workers and (self.workers[-1].poll() or 0) > 0
            if crashed or time.monotonic() > deadline:
                raise TimeoutError(f"waited in vain; the workers said:\n{self.log()[-4000:]}")
            time.sleep(pause_s)

    def wait_for_value(self, read: Callable[[], object], expected: object, pause_s: float = 0.1) -> None:
        """Wait until `read` returns `expected`. A failure shows what it returned last."""
        last = None

        def reached() -> bool:
            nonlocal last
            return (last := read()) == expected

        try:
            self.wait_for(reached, pause_s=pause_s)
        except TimeoutError as error:
            raise AssertionError(f"expected {expected!r}, but the last value was {last!r}") from error

    @cached_property
    def store(self) -> StateStore:
        return StateStore(StateSettings.model_validate({"redis": self.redis, "name": self.name}))

    def counts(self) -> Counter[str]:
        return self.store.counts()

    def visitor(self, user_id: str) -> dict[str, Any] | None:
        state = self.store.state(user_id)
        return describe_visitor(Behaviour(BehaviourSettings()).view(user_id, state)) if state else None

    def archived(self) -> list[list[Any]]:
        """Return the rows in the archive's folder, sorted. During a merge, some are there twice."""
        while True:
            with suppress(FileNotFoundError):  # merged away meanwhile
                paths = self.folder.glob("archive/*/day=*/[0-9a-f]*.parquet")
                tables = [pq.ParquetFile(path).read(list(_ARCHIVED.names)).cast(_ARCHIVED) for path in paths]
                return sorted(([*row.values()] for table in tables for row in table.to_pylist()), key=repr)

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient({"bootstrap.servers": self.kafka, **_QUIET})

    def create_topic(self, topic: str, partitions: int, replicas: int = 1, **config: str) -> None:
        self.admin.create_topics([NewTopic(topic, partitions, replicas, config=_dotted(config))])[
            topic
        ].result()
        self.wait_for(lambda: len(self.partitions(topic)) == partitions)

    def partitions(self, topic: str) -> list[int]:
        found = self.admin.list_topics(timeout=30).topics.get(topic)
        return sorted(found.partitions) if found else []

    def size(self, topic: str) -> int:
        """Return how many offsets the topic has given out."""
        if not self._ends.get(topic):
            self._ends[topic] = {
                TopicPartition(topic, p): OffsetSpec.latest() for p in self.partitions(topic)
            }
        return sum(end.result().offset for end in self.admin.list_offsets(self._ends[topic]).values())

    def lag(self) -> int:
        """Return how many offsets of the click and events topics the workers have not committed."""
        topics = self.clicks, self.posted, self.events
        request = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(self.name)])
        committed = request[self.name].result().topic_partitions
        return sum(map(self.size, topics)) - sum(at.offset for at in committed if at.topic in topics)

    def delete_records(self, topic: str, ends: Mapping[int, int] | None = None) -> None:
        """Delete up to each partition's end, or all. librdkafka 2.12's own call for this can hang."""

        records = {
            aiokafka.TopicPartition(topic, partition): aiokafka.admin.RecordsToDelete(end)
            for partition, end in (ends or dict.fromkeys(self.partitions(topic), -1)).items()
        }

        async def delete() -> None:
            admin = aiokafka.admin.AIOKafkaAdminClient(bootstrap_servers=self.kafka)
            try:
                await admin.start()
                await admin.delete_records(records)
            finally:
                await admin.close()

        asyncio.run(delete())

    def producer(self, **config: object) -> Producer:
        usual = {"enable.idempotence": True, "sticky.partitioning.linger.ms": 0, **_QUIET}
        return Producer({"bootstrap.servers": self.kafka, **usual, **_dotted(config)})

    def send(
        self, clicks: Iterable[Mapping[str, Any] | bytes | None], topic: str = "", **config: object
    ) -> None:
        """Produce with no key, so that a visitor's clicks scatter over the partitions."""
        failures: list[object] = []
        producer = self.producer(**config, delivery_report_only_error=True)
        for click in clicks:
            value = json.dumps(click).encode() if isinstance(click, Mapping) else click
            while len(producer) > 50_000:
                producer.poll(0.01)
            producer.produce(topic or self.clicks, value, on_delivery=lambda error, _: failures.append(error))
        if producer.flush(PATIENCE_S) or failures:
            raise RuntimeError(f"not all clicks were delivered: {failures[:1]}")

    @contextmanager
    def consumer(self, topic: str, **config: object) -> Iterator[Consumer]:
        """Read all of a topic from its start, outside any group."""
        usual = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True, **_QUIET}
        usual |= {"fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 10}
        consumer = Consumer({"bootstrap.servers": self.kafka, **usual, **_dotted(config)})
        try:
            consumer.assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in self.partitions(topic)])
            yield consumer
        finally:
            consumer.close()

    def records(self, topic: str, **config: object) -> Iterator[Message]:
        """Yield what the topic holds now."""
        with self.consumer(topic, **config) as consumer:
            reading, deadline = set(self.partitions(topic)), time.monotonic() + 10 * PATIENCE_S
            while reading and time.monotonic() < deadline:
                for message in consumer.consume(1000, 0.02):
                    if message.error() is None:
                        yield message
                    elif message.error().name() == "_PARTITION_EOF":
                        reading.discard(message.partition())

    def read(self, topic: str) -> list[Any]:
        return [json.loads(message.value() or b"") for message in self.records(topic)]
