"""Times Baum-Welch against hmmlearn, factorisation against implicit, and `train` on small and large logs.

The comparisons run on one thread. Each factorisation library gets a grid of settings, and its quickest fit
that reaches the target precision counts.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow.parquet as pq

from benchmarks.peers import factorising, hidden_markov
from benchmarks.support import big_shop
from benchmarks.support.data import log_path
from benchmarks.support.figures import Figures, medians, noted, prefixed, rounded
from tests.support.installation import Installation
from tests.support.traffic import START_MS

_MONTH_MS = 30 * 86_400_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log", default="globo", help="name of a Parquet log")
    parser.add_argument("--runs", type=int, default=3, help="of all but the generated logs; 0 for only those")
    parser.add_argument(
        "--events", type=int, default=50_000_000, help="of the larger generated log; 0 for none"
    )
    parser.add_argument("--items", type=int, default=1_000_000, help="of the generated logs")


def _train(log: Path) -> Figures:
    with TemporaryDirectory() as folder:
        return noted(f"train {log.name}", Installation("", "", Path(folder)).measure("train", log))


def _train_generated(events: int, items: int) -> Figures:
    with TemporaryDirectory() as folder:
        log = Path(folder, f"{events}-events.parquet")
        visits = events // big_shop.CLICKS_A_VISIT
        pq.write_table(big_shop.visits(visits, items, START_MS - _MONTH_MS, START_MS, seed=0), log)
        return _train(log)


def run(log: str, runs: int, events: int, items: int) -> dict[str, Any]:
    figures: dict[str, Any] = {"log": log, "runs": runs, "large_events": events, "items": items}
    if runs:
        Installation("", "", Path.cwd()).run("compile")
        figures |= medians(hidden_markov.race(log_path(log), runs), spread=("vs_",))
        figures |= factorising.race(log_path("ml1m"), runs)
        figures |= medians(
            [prefixed("train_", _train(log_path(log))) for _ in range(runs)], spread=("seconds",)
        )
    if events:
        tenth, whole = _train_generated(events // 10, items), _train_generated(events, items)
        figures |= rounded(prefixed("tenth_", tenth) | prefixed("large_", whole))
        figures |= rounded({"large_over_tenth_time": whole["seconds"] / tenth["seconds"]})
    return figures
