"""Latency from a producer's send to a consumer's receipt, in an open loop, beside a two-hop echo.

The echo reads each click and writes it to a second topic, then reads that and writes it to a third, with
librdkafka, through the same broker and with as many partitions.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.speed.paced import Pacer, pacing
from benchmarks.support import workloads
from benchmarks.support.figures import Figures, medians, noted, prefixed
from nextclick.stack import local_stack
from tests.support.installation import cpu_s

_RATES = {"": 1000, "fast_": 10_000}
_WARM_UP_S = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log", default="globo", help="name of a Parquet log")
    parser.add_argument("--seconds", type=int, default=10, help="at each rate")
    parser.add_argument("--quiet", type=float, default=60, help="seconds before the lone click")
    parser.add_argument("--runs", type=int, default=3)


def _at_each_rate(side: str, pacer: Pacer, pid: int, seconds: int) -> Figures:
    figures: Figures = {}
    for prefix, rate in _RATES.items():
        before_s = cpu_s(pid)
        latencies_ms = np.percentile(pacer.send(rate * seconds, rate), [50, 99, 100]).tolist()
        own = dict(zip(("p50_ms", "p99_ms", "max_ms"), latencies_ms, strict=True))
        own["cores"] = (cpu_s(pid) - before_s) / seconds
        figures |= prefixed(prefix, noted(f"{side} at {rate}/s", own))
    return figures


def run(log: str, seconds: int, quiet: float, runs: int) -> dict[str, Any]:
    results: list[Figures] = [{} for _ in range(runs)]
    after_quiet: Figures = {}
    with TemporaryDirectory() as folder, local_stack() as servers:
        workload = workloads.of_log(Path(folder), log)
        clicks = workload.clicks(2 + sum(_RATES.values()) * (seconds * runs + _WARM_UP_S))
        with (
            workload.installed(servers.kafka, servers.redis) as site,
            workload.installed(servers.kafka, servers.redis) as echo,
            pacing(site, clicks) as to_site,
            pacing(echo, clicks) as to_echo,
        ):
            echo.create_topic(echo.events, 8)
            sides = {
                "": (to_site, site.start_worker().pid),
                "echo_": (to_echo, echo.start(module="benchmarks.peers.echo").pid),
            }
            for pacer, _ in sides.values():
                pacer.send(1, 1)
                pacer.send(_WARM_UP_S * _RATES[""], _RATES[""])
            for result in results:
                for prefix, side in sides.items():
                    result |= prefixed(prefix, _at_each_rate(prefix[:-1] or "nextclick", *side, seconds))
            time.sleep(quiet)
            for prefix, (pacer, _) in sides.items():
                after_quiet[f"{prefix}after_quiet_ms"] = float(pacer.send(1, 1)[0])
    setup = {"log": log, "seconds": seconds, "quiet_s": quiet, "runs": runs}
    return setup | medians(results, spread=("p99",)) | medians([after_quiet])
