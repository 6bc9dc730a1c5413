"""One worker drains a backlog through real Kafka and Redis, beside Quix Streams and plain Faust.

Each side makes one list an event, with the same model and ranking code, from a public log and from a
generated shop with a catalogue. The log is also run with ranking off. Ratios are of rates within one run.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed import drain
from benchmarks.speed.chart import draw
from benchmarks.support import workloads
from benchmarks.support.figures import Figures, medians, noted, prefixed

_SMALL_SHOP = 10_000
_PEERS = {"quix": 60, "plain_faust": 10}  # the most seconds for each


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log", default="globo", help="name of a Parquet log")
    parser.add_argument("--events", type=int, default=400_000, help="in the backlog")
    parser.add_argument("--items", type=int, default=1_000_000, help="of the generated shop; 0 for no shop")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--chart", type=Path, metavar="FILE.png", help="also draw the rates")


def _all_cpu_us(figures: Figures) -> float:
    """A rate flatters whoever uses more cores, so the worker's, Kafka's and Redis's CPU are compared too."""
    return sum(figures[f"{name}_cpu_us"] for name in ("worker", "kafka", "redis"))


def _race(waiting: drain.Backlog, ranked: bool, alone: bool) -> Figures:
    label = waiting.workload.folder.name + ("" if ranked else ", unranked")
    figures = noted(f"{label}: nextclick", drain.ours(waiting, ranked))
    for peer, seconds in () if alone else _PEERS.items():
        theirs = noted(f"{label}: {peer}", drain.peers(waiting, ranked, peer, seconds))
        figures[f"vs_{peer}"] = figures["events_per_second"] / theirs["events_per_second"]
        figures[f"cpu_vs_{peer}"] = _all_cpu_us(theirs) / _all_cpu_us(figures)
        figures |= prefixed(f"{peer}_", theirs)
    return figures


def run(log: str, events: int, items: int, runs: int, alone: bool, chart: Path | None) -> dict[str, Any]:
    results: list[Figures] = [{} for _ in range(runs)]
    with TemporaryDirectory() as name:
        folder = Path(name)
        stages = [(workloads.of_log(folder, log), {"": (True, alone), "unranked_": (False, alone)})]
        if items:
            stages += [(workloads.of_shop(folder, items), {"shop_": (True, alone)})]
            stages += [(workloads.of_shop(folder, _SMALL_SHOP), {"small_shop_": (True, True)})]
        for workload, races in stages:
            with drain.backlog(workload, workload.clicks(events)) as waiting:
                for result in results:
                    for prefix, race in races.items():
                        result |= prefixed(prefix, _race(waiting, *race))
    for result in results if items else ():
        result["large_over_small_cost"] = result["shop_worker_cpu_us"] / result["small_shop_worker_cpu_us"]
    setup = {"log": log, "events": events, "shop_items": items, "runs": runs}
    figures = setup | medians(results, spread=("events_per_second", "vs_", "cost"))
    if chart:
        draw(figures, chart)
    return figures
