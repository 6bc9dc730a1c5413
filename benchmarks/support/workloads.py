"""What the timed benchmarks run on: a model trained with default settings, and the clicks that came next."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.support import big_shop
from benchmarks.support.data import log_path
from tests.support.installation import Installation
from tests.support.traffic import START_MS

_WEEK_MS, _HOUR_MS = 7 * 86_400_000, 3_600_000
_LEAST_VISITS, _LATER_VISITS = 50_000, 100_000


class Workload(NamedTuple):
    """A folder with `models`, `clicks.parquet` and, for a shop, `catalog.parquet`."""

    folder: Path

    def clicks(self, most: int) -> pa.Table:
        return pq.read_table(self.folder / "clicks.parquet").slice(0, most)

    @contextmanager
    def installed(self, kafka: str, redis: str, **settings: object) -> Iterator[Installation]:
        """Yield an installation of its own that serves the model."""
        with (
            TemporaryDirectory() as own,
            Installation(kafka, redis, Path(own), **{"models": self.folder / "models", **settings}) as site,
        ):
            if (catalog := self.folder / "catalog.parquet").exists():
                (site.folder / catalog.name).symlink_to(catalog)
            yield site


def _prepared(folder: Path, name: str, tables: Callable[[], dict[str, pa.Table]]) -> Workload:
    """With BENCHMARK_MODELS set, workloads are kept in that folder and used again."""
    folder = Path(os.environ.get("BENCHMARK_MODELS", folder), name).resolve()
    if not (folder / "models" / "CURRENT").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for file, table in tables().items():
            pq.write_table(table, folder / f"{file}.parquet")
        Installation("", "", folder).run("train", "history.parquet")
    return Workload(folder)


def of_log(folder: Path, name: str) -> Workload:
    def halves() -> dict[str, pa.Table]:
        log = pq.read_table(log_path(name))
        return {"history": log.slice(0, len(log) // 2), "clicks": log.slice(len(log) // 2)}

    return _prepared(folder, name, halves)


def of_shop(folder: Path, items: int) -> Workload:
    """The history covers every item. The later clicks are spread evenly too, which is worst for caches."""

    def generated() -> dict[str, pa.Table]:
        return {
            "history": big_shop.visits(
                max(_LEAST_VISITS, items // 5), items, START_MS - _WEEK_MS, START_MS, 0
            ),
            "clicks": big_shop.visits(_LATER_VISITS, items, START_MS + _HOUR_MS, START_MS + 9 * _HOUR_MS, 1),
            "catalog": pa.Table.from_pylist(list(big_shop.catalogue(items))),
        }

    return _prepared(folder, f"shop-{items}", generated)
