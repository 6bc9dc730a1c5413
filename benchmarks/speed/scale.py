"""CPU for each event with 1, 2, 4 and 8 workers, and the cost of reading the others' signal updates.

The workers share this machine's cores, so CPU time is counted and not wall time. For the broadcast, a log's
signal updates are sent to an otherwise idle worker, as if the whole installation ran at each rate: first
sampled as workers sample them, and then unsampled.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.support import workloads
from benchmarks.support.figures import Figures, noted, prefixed, rounded
from nextclick.click_logs import read_events
from nextclick.settings import load_settings
from nextclick.stack.local import LocalStack, local_stack
from nextclick.stack.server import free_ports
from offline_training.replay import Replay
from streams.signals.codec import pack_updates
from streams.signals.sampling import UpdateSampler
from streams.signals.updates import SignalUpdates
from tests.support.installation import Installation, cpu_s, metric, probe

_WORKERS, _RATES = (1, 2, 4, 8), (10_000, 100_000, 1_000_000)
_PARTITIONS, _SETTLE_S, _MEASURED_S = 8, 12, 4
_UPDATES_METRIC = "nextclick_touches_total"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log", default="globo", help="name of a Parquet log")
    parser.add_argument("--events", type=int, default=400_000)


def _start(site: Installation, count: int) -> tuple[list[int], list[int]]:
    """Return the workers' process ids and ports, once all have their partitions."""
    ports = free_ports(count)
    pids = [site.start_worker("--port", port).pid for port in ports]
    for _ in range(2):  # one is ready before the next has joined
        site.wait_for(lambda: all(probe(port, "/readyz") == 200 for port in ports), pause_s=0.2)
        time.sleep(1)
    return pids, ports


def _settled_counts(ports: list[int]) -> list[float]:
    """Return the workers' counts of signal updates, once they have stopped rising."""
    before = None
    while (counts := [metric(port, _UPDATES_METRIC) for port in ports]) != before:
        before = counts
        time.sleep(0.2)
    return counts


def _shared_by(servers: LocalStack, workload: workloads.Workload, events: int, count: int) -> Figures:
    with workload.installed(servers.kafka, servers.redis) as site:
        pq.write_table(clicks := workload.clicks(events), site.folder / "clicks.parquet")
        pids, ports = _start(site, count)
        groups = {
            "worker": pids,
            "kafka": [servers.kafka_server.process.pid],
            "redis": [servers.redis_server.process.pid],
        }
        before = {name: cpu_s(*own) for name, own in groups.items()}
        site.run("send", "clicks.parquet")
        site.wait_for(lambda: site.counts()["accepted"] == len(clicks), 3600, 0.1)
        received = _settled_counts(ports)
        return {"least_heard": min(received)} | {
            f"{name}_cpu_us": (cpu_s(*own) - before[name]) / len(clicks) * 1e6 for name, own in groups.items()
        }


def _signal_updates(workload: workloads.Workload) -> list[SignalUpdates]:
    settings = load_settings({})
    replay, events = (
        Replay(None, settings, settings),
        read_events([str(workload.folder / "clicks.parquet")], settings),
    )
    return [replay.ranker.updates_for(views).updates for _, views in replay.views(events)]


def _reading_cost(
    site: Installation, pid: int, port: int, batches: list[SignalUpdates], rate: int, sampled: bool
) -> Figures:
    """Return the cores that the worker takes, and the signal updates that it reads in a second."""
    sampler, producer, layout = UpdateSampler(_PARTITIONS), site.producer(), str(site.store.layout())
    size, first_seq, sent = min(rate // 50, len(batches[0].rows)), time.time_ns() // 100, 0
    started = time.perf_counter()

    def broadcast(seconds: float) -> None:
        nonlocal sent
        for _ in range(int(seconds * rate / size)):
            rows, text = batches[sent // size % (len(batches) - 1)]
            updates = SignalUpdates(rows[:size].copy(), text)
            updates.rows["time_ms"] = time.time_ns() // 1_000_000
            updates.rows["seq"] = first_seq + sent + np.arange(size)
            partitions, sent = (updates.rows["user"] % _PARTITIONS).astype(np.int32), sent + size
            chosen = sampler.choose(updates, partitions) if sampled else updates.rows["weight"] > 0
            for record in pack_updates(updates, partitions, chosen, layout):
                producer.produce(f"{site.name}-signals", record)
            time.sleep(max(0, started + sent / rate - time.perf_counter()))
        producer.flush()

    broadcast(_SETTLE_S * sampled)
    received, before_s = metric(port, _UPDATES_METRIC), cpu_s(pid)
    broadcast(_MEASURED_S)
    received = _settled_counts([port])[0] - received
    return {"cores": (cpu_s(pid) - before_s) / _MEASURED_S, "heard_per_second": received / _MEASURED_S}


def run(log: str, events: int) -> dict[str, Any]:
    figures: Figures = {}
    with TemporaryDirectory() as folder, local_stack() as servers:
        workload = workloads.of_log(Path(folder), log)
        for count in _WORKERS:
            figures |= prefixed(
                f"workers_{count}_", noted(f"{count} workers", _shared_by(servers, workload, events, count))
            )
        with workload.installed(servers.kafka, servers.redis) as site:
            batches, ((pid,), (port,)) = _signal_updates(workload), _start(site, 1)
            before_s = cpu_s(pid)
            time.sleep(_MEASURED_S)
            figures["idle_cores"] = (cpu_s(pid) - before_s) / _MEASURED_S
            for kind, sampled in (("sampled", True), ("whole", False)):
                for rate in _RATES:
                    cost = noted(
                        f"{kind} broadcast at {rate:,}",
                        _reading_cost(site, pid, port, batches, rate, sampled),
                    )
                    figures |= prefixed(f"{kind}_{rate}_", cost)
    return {"log": log, "events": events} | rounded(figures)
