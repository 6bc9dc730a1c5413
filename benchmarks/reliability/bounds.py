"""Memory: Redis's for each visitor after a real log, and a worker's over ever-new visitors and items.

The second part streams generated clicks in which no visitor or item comes back after its million events.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import uvloop

from benchmarks.support.data import log_path
from nextclick.runtime.sending import send_events
from nextclick.settings import load_settings
from nextclick.stack import local_stack
from streams.events import make_batch
from tests.support.installation import Installation
from tests.support.servers import redis_client
from tests.support.traffic import START_MS

_STEP = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log", default="globo", help="name of a Parquet log")
    parser.add_argument("--millions", type=int, default=20, help="of generated events")


def _strangers(step: int) -> pa.Table:
    random = np.random.default_rng(step)

    def ids(distinct: int) -> pa.Array:
        return pa.array(step * _STEP + random.integers(distinct, size=_STEP)).cast(pa.string())

    times_ms = START_MS + np.arange(step * _STEP, (step + 1) * _STEP)
    columns = {"user_id": ids(_STEP // 3), "item_id": ids(_STEP), "event_type": pa.repeat("view", _STEP)}
    return pa.Table.from_batches([make_batch(_STEP, timestamp=times_ms, **columns)])


def run(log: str, millions: int) -> dict[str, Any]:
    users = pq.read_table(path := log_path(log), columns=["user_id"])["user_id"]
    with (
        TemporaryDirectory() as folder,
        local_stack() as servers,
        Installation(servers.kafka, servers.redis, Path(folder)) as site,
    ):
        site.run("train", path)
        site.run("send", path)
        site.create_topic(site.lists, 8, segment_bytes=str(2**26))
        worker = psutil.Process(site.start_worker().pid)
        site.wait_for(lambda: site.counts()["accepted"] == len(users), 3600, 1)
        used = redis_client(servers.redis_server).info("memory")["used_memory"]
        figures = {"redis_bytes_per_visitor": round(used / pc.count_distinct(users).as_py())}

        samples_mb = []
        for step in range(millions):

            def sampled(step: int = step) -> bool:
                samples_mb.append((step, worker.memory_info().rss / 1e6))
                return site.counts()["accepted"] == len(users) + (step + 1) * _STEP

            uvloop.run(
                send_events(
                    _strangers(step), load_settings({"kafka": site.kafka, "clicks_topic": site.clicks})
                )
            )
            site.wait_for(sampled, 3600, 0.5)
            site.delete_records(site.lists)  # for the disk
            print(f"{step + 1} million events: {samples_mb[-1][1]:.0f} MB", file=sys.stderr)
    return figures | {
        "events": millions * _STEP,
        "worker_peak_mb_first_half": round(max(mb for step, mb in samples_mb if step < millions / 2)),
        "worker_peak_mb": round(max(mb for _, mb in samples_mb)),
    }
