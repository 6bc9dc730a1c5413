"""One worker drains a backlog of clicks through real Kafka and Redis, one list an event.

The model is trained on the first half of the log, and the whole log is the backlog. Each run is timed from
the worker's first claim on its partitions to the commit of the last event, so start-up is left out.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import psutil
import pyarrow.parquet as pq

from benchmarks.data import log_path
from benchmarks.rig import Installation
from benchmarks.servers import redis_client
from nextclick.stack import local_stack


class _Position(msgspec.Struct, frozen=True):
    partition: int
    offset: int


class _List(msgspec.Struct):
    source: _Position
    items: list[msgspec.Raw]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log", default="globo", help="name of a Parquet log")
    parser.add_argument("--runs", type=int, default=3)


def _cpu_s(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def _check_lists(site: Installation, events: int) -> None:
    answers = (msgspec.json.decode(record.value() or b"", type=_List) for record in site.records(site.lists))
    sources = [answer.source for answer in answers if len(answer.items) == 10]
    if not len(sources) == len(set(sources)) == events:
        raise RuntimeError(
            f"{events} events got {len(sources)} full lists, {len(set(sources))} of them distinct"
        )


def _drain(log: Path, events: int, folder: Path) -> dict[str, float]:
    with local_stack() as servers, Installation(servers.kafka, servers.redis, folder) as site:
        site.run("send", log)
        worker = psutil.Process(site.start_worker().pid)
        processes = {"worker": worker, "kafka": servers.kafka_server, "redis": servers.redis_server}
        processes = {name: psutil.Process(getattr(p, "process", p).pid) for name, p in processes.items()}
        site.wait_for(site.store.layout)
        started, cpu_before = time.perf_counter(), {name: _cpu_s(p) for name, p in processes.items()}
        site.wait_for(lambda: site.counts()["accepted"] >= events, 3600, 0.05)
        figures = {"events_per_second": events / (time.perf_counter() - started)}
        for name, process in processes.items():
            figures[f"{name}_cpu_us_per_event"] = (_cpu_s(process) - cpu_before[name]) / events * 1e6
        figures["worker_memory_mb"] = worker.memory_info().rss / 1e6
        figures["redis_mb"] = redis_client(servers.redis_server).info("memory")["used_memory"] / 1e6
        _check_lists(site, events)
    print({name: round(value, 1) for name, value in figures.items()}, file=sys.stderr)
    return figures


def run(log: str, runs: int) -> dict[str, Any]:
    table = pq.read_table(path := log_path(log))
    with TemporaryDirectory() as name:
        folder = Path(name)
        pq.write_table(table.slice(0, len(table) // 2), folder / "history.parquet")
        Installation("", "", folder).run("train", folder / "history.parquet")
        results = [_drain(path, len(table), folder) for _ in range(runs)]
    rates = [result["events_per_second"] for result in results]
    medians = {key: round(statistics.median(result[key] for result in results), 1) for key in results[0]}
    spread = {"events_per_second_min": round(min(rates), 1), "events_per_second_max": round(max(rates), 1)}
    return {"log": log, "events": len(table), "runs": runs, **medians, **spread}
