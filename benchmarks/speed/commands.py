"""Start-up time of `--help`, the demo and a worker, with kernels compiled and Kafka downloaded."""

import argparse
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.support import workloads
from benchmarks.support.figures import medians, noted
from nextclick.stack import local_stack
from tests.support.installation import Installation

_FIRST_LIST = " -> "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--log", default="globo", help="name of the Parquet log that the worker's model is of"
    )
    parser.add_argument("--runs", type=int, default=3)


def _demo_s(folder: Path) -> float:
    command, started = Installation("", "", folder).command(["demo"]), time.perf_counter()
    variables = {name: value for name, value in command["env"].items() if not name.startswith("NEXTCLICK_")}
    command["env"] = variables | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(**command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as demo:
        shown = any(_FIRST_LIST in line for line in demo.stdout or ())
        seconds = time.perf_counter() - started
        demo.terminate()
    if not shown:
        raise RuntimeError("the demo showed no list")
    return seconds


def _worker_s(site: Installation) -> float:
    for topic in (site.clicks, site.lists):
        site.create_topic(topic, 8)
    site.send([{"user_id": "ann", "item_id": "1"}])
    started = time.perf_counter()
    site.start_worker()
    site.wait_for(lambda: site.size(site.lists))
    return time.perf_counter() - started


def run(log: str, runs: int) -> dict[str, Any]:
    with TemporaryDirectory() as name:
        bare = Installation("", "", folder := Path(name))
        bare.run("compile")
        results = [
            {"help_s": bare.measure("--help")["seconds"], "demo_s": _demo_s(folder)} for _ in range(runs)
        ]
        workload = workloads.of_log(folder, log)
        with local_stack() as servers:
            for result in results:
                with workload.installed(servers.kafka, servers.redis) as site:
                    result["worker_s"] = _worker_s(site)
                noted("commands", result)
    return {"log": log, "runs": runs} | medians(results, spread=("_s",))
