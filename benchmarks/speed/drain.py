"""Timing one side as it drains a backlog of clicks, and checking what it wrote."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.support.figures import Figures
from benchmarks.support.workloads import Workload
from nextclick.stack.local import LocalStack, local_stack
from tests.support import naive
from tests.support.installation import Installation, cpu_s
from tests.support.servers import redis_client

_CHECKED_ONE_IN = 16  # visitors
_START_S = 600


class _Item(msgspec.Struct, gc=False):
    item_id: str


class _Session(msgspec.Struct, gc=False):
    events: int


class _List(msgspec.Struct, gc=False):
    user_id: str
    timestamp: int
    session: _Session
    window: dict[str, int]
    items: list[_Item]


class Backlog(NamedTuple):
    """Clicks waiting on a topic, keyed by visitor."""

    workload: Workload
    servers: LocalStack
    settings: dict[str, object]
    events: int
    sample: dict[str, list[naive.Click]]  # some visitors' clicks

    @contextmanager
    def site(self) -> Iterator[Installation]:
        with self.workload.installed(self.servers.kafka, self.servers.redis, **self.settings) as site:
            for topic in (site.lists, site.sessions):
                site.create_topic(topic, 8)
            yield site
        site.admin.delete_topics([site.lists])[site.lists].result()
        redis_client(self.servers.redis_server).flushall()


@contextmanager
def backlog(workload: Workload, clicks: pa.Table) -> Iterator[Backlog]:
    topics: dict[str, object] = {"clicks_topic": "clicks", "catalog_topic": "catalog"}
    with local_stack() as servers, workload.installed(servers.kafka, servers.redis, **topics) as site:
        pq.write_table(clicks, site.folder / "clicks.parquet")
        site.run("send", "clicks.parquet")
        if (site.folder / "catalog.parquet").exists():
            site.run("catalog", "catalog.parquet")
        users = clicks["user_id"].unique()[::_CHECKED_ONE_IN]
        sample = naive.by_visitor(clicks.filter(pc.is_in(clicks["user_id"], users)).to_pylist())
        yield Backlog(workload, servers, topics, len(clicks), sample)


def _check(site: Installation, waiting: Backlog, size: int, whole: bool) -> Figures:
    """Compare the sampled visitors' sessions and windows with the naive ones, and score their lists."""
    decode, answers, total = msgspec.json.Decoder(_List).decode, defaultdict(list), 0
    for record in site.records(site.lists, isolation_level="read_uncommitted"):
        total += 1
        if (user := (record.key() or b"").decode()) in waiting.sample:
            answers[user].append(decode(record.value() or b""))
    if whole and total != waiting.events:
        raise RuntimeError(f"{waiting.events} events got {total} lists")
    hits = moves = short = checked = 0
    for user, own in answers.items():
        clicks = waiting.sample[user]
        for number, answer in enumerate(own):
            items = {item.item_id for item in answer.items}
            standing = (answer.timestamp, answer.session.events, answer.window)
            if standing != naive.standing(clicks[: number + 1]) or clicks[number]["item_id"] in items:
                raise RuntimeError(f"a list is wrong: {answer}")
            checked, short = checked + 1, short + (len(items) != size)
            if (
                number + 1 < len(clicks)
                and clicks[number + 1]["timestamp"] - answer.timestamp <= naive.GAP_MS
            ):
                moves, hits = moves + 1, hits + (clicks[number + 1]["item_id"] in items)
    if short or not checked:
        raise RuntimeError(f"{short} of {checked} lists do not have {size} items")
    return {"hit_rate": hits / moves} if size else {}


def _timed(
    site: Installation,
    waiting: Backlog,
    workers: Sequence[int],
    lists_before: int,
    over: Callable[[], object],
) -> Figures:
    servers = waiting.servers
    groups = {
        "worker": workers,
        "kafka": [servers.kafka_server.process.pid],
        "redis": [servers.redis_server.process.pid],
    }
    started, before = time.perf_counter(), {name: cpu_s(*pids) for name, pids in groups.items()}
    site.wait_for(over, 3600, 0.05)
    events, seconds = site.size(site.lists) - lists_before, time.perf_counter() - started
    used = {f"{name}_cpu_us": (cpu_s(*pids) - before[name]) / events * 1e6 for name, pids in groups.items()}
    memory_mb = psutil.Process(workers[0]).memory_info().rss / 1e6
    return {"events_per_second": events / seconds, **used, "worker_memory_mb": memory_mb}


def ours(waiting: Backlog, ranked: bool) -> Figures:
    """Time a worker from its first claim to its last commit."""
    with waiting.site() as site:
        worker = site.start_worker() if ranked else site.start(module="benchmarks.peers.unranked")
        site.wait_for(site.store.layout, _START_S, 0.005)
        figures = _timed(site, waiting, [worker.pid], 0, lambda: site.counts()["accepted"] >= waiting.events)
        figures["redis_mb"] = redis_client(waiting.servers.redis_server).info("memory")["used_memory"] / 1e6
        worker.kill()
        return figures | _check(site, waiting, 10 * ranked, whole=True)


def peers(waiting: Backlog, ranked: bool, peer: str, most_seconds: float) -> Figures:
    """Time a peer from its first list to its last, or for `most_seconds`."""
    with waiting.site() as site:
        worker = site.start(*() if ranked else ["--no-ranking"], module=f"benchmarks.peers.{peer}")
        site.wait_for(lambda: site.size(site.lists), _START_S)
        deadline = time.monotonic() + most_seconds

        def over() -> bool:
            return time.monotonic() > deadline or site.size(site.lists) >= waiting.events

        figures = _timed(site, waiting, [worker.pid], site.size(site.lists), over)
        worker.kill()
        return figures | _check(site, waiting, 10 * ranked, whole=False)
