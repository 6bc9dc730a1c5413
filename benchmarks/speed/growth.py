"""Each job at a usual size and at ten times it, on a generated shop. A `_growth` of 10 would be linear.

New visitors come once each. The returning are the same 2,000 at both sizes, so their histories grow too.
Times include the command's start, except for a worker's drain, a rebuild and a swap.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow.parquet as pq

from benchmarks.speed.swap import swap
from benchmarks.support import big_shop, workloads
from benchmarks.support.figures import Figures, noted, prefixed, rounded
from nextclick.stack.local import LocalStack, local_stack
from nextclick.stack.server import free_ports
from tests.support.installation import Installation, metric, probe
from tests.support.servers import redis_client
from tests.support.traffic import START_MS

_VISITORS = {"new": 0, "returning": 2000}
_SHOP_ITEMS, _WEEK_MS = 10_000, 7 * 86_400_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--events", type=int, default=100_000, help="of the usual size; 0 to leave them out")
    parser.add_argument("--items", type=int, default=100_000, help="of the usual size; 0 to leave them out")


def _until(site: Installation, condition: Callable[[], object]) -> float:
    started = time.perf_counter()
    site.wait_for(condition, 3600, 0.05)
    return time.perf_counter() - started


def _drain_s(site: Installation, events: int) -> float:
    worker = site.start_worker()
    site.wait_for(site.store.layout)
    seconds = _until(site, lambda: site.counts()["accepted"] == events)
    worker.terminate()
    worker.wait()
    return seconds


def _with_events(servers: LocalStack, shop: workloads.Workload, visitors: int, events: int) -> Figures:
    with shop.installed(servers.kafka, servers.redis) as site:
        visits, log = events // big_shop.CLICKS_A_VISIT, site.folder / "clicks.parquet"
        pq.write_table(big_shop.visits(visits, _SHOP_ITEMS, START_MS, START_MS + _WEEK_MS, 2, visitors), log)
        commands = {
            "check": [],
            "replay": ["--out", "lists.jsonl"],
            "evaluate": ["--no-ablation"],
            "send": [],
        }
        figures = {
            f"{name}_s": site.measure(name, log, *flags)["seconds"] for name, flags in commands.items()
        }
        figures["drain_s"] = _drain_s(site, events)
        redis_client(servers.redis_server).flushall()
        figures["rebuild_s"] = _drain_s(site, events)
        site.start("archive", "--archive-every", "500ms", "--port", port := free_ports(1)[0])
        figures["archive_s"] = _until(site, lambda: metric(port, "nextclick_archived_events_total") == events)
        return figures


def _with_items(servers: LocalStack, small: workloads.Workload, shop: workloads.Workload) -> Figures:
    with shop.installed(servers.kafka, servers.redis, models="none") as site:
        figures = {"catalog_send_s": site.measure("catalog", "catalog.parquet")["seconds"]}
        site.start_worker("--port", port := free_ports(1)[0])
        figures["catalog_load_s"] = _until(site, lambda: probe(port, "/readyz") == 200)
    return figures | swap(servers, small, shop)


def _both(label: str, measure: Callable[[int], Figures], size: int) -> Figures:
    usual, tenfold = (noted(f"{label} {own:,}", measure(own)) for own in (size, 10 * size))
    growth = {f"{name[:-2]}_growth": tenfold[name] / usual[name] for name in usual if name.endswith("_s")}
    return usual | prefixed("tenfold_", tenfold) | growth


def run(events: int, items: int) -> dict[str, Any]:
    figures: Figures = {}
    with TemporaryDirectory() as name, local_stack() as servers:
        Installation("", "", folder := Path(name)).run("compile")
        small = workloads.of_shop(folder, _SHOP_ITEMS)
        for kind, visitors in _VISITORS.items() if events else ():
            figures |= prefixed(
                f"{kind}_", _both(kind, partial(_with_events, servers, small, visitors), events)
            )
        if items:
            figures |= _both(
                "items", lambda n: _with_items(servers, small, workloads.of_shop(folder, n)), items
            )
    return {"events": events, "items": items} | rounded(figures)
