"""One `serve` process answers personalised lists, from a generated shop with real Kafka and Redis.

Each request names another visitor, whose state is in Redis. Throughput is measured in a closed loop.
Latency is measured at a fixed rate, from when each request was due, so a stall counts against all it delays.
"""

import argparse
import gc
import json
import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import psutil
import pyarrow.parquet as pq
import uvloop

from benchmarks.speed.load import Answer, Load
from benchmarks.support import big_shop
from nextclick.api.schemas import RankedList
from nextclick.stack import local_stack
from nextclick.stack.server import free_ports
from tests.support.installation import Installation, call, probe

_MINUTE_MS, _WEEK_MS = 60_000, 7 * 86_400_000
_ITEMS_A_PUT = 2000
# As many interests as training chooses for this shop. Fewer passes save time, and leave the model as large.
_TRAINING = "--hmm-states 128 --hmm-rounds 3 --mf-epochs 3"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--visitors", type=int, default=10_000, help="with state in Redis")
    parser.add_argument("--seconds", type=float, default=10, help="of each of the two measurements")
    parser.add_argument("--rate", type=int, default=1000, help="requests a second while latency is measured")
    parser.add_argument("--connections", type=int, default=128)


def _train(folder: Path, items: int, visitors: int) -> None:
    end_ms = time.time_ns() // 1_000_000 - 60 * _MINUTE_MS
    history = big_shop.visits(max(visitors, items // 4), items, end_ms - _WEEK_MS, end_ms, seed=0)
    pq.write_table(history, folder / "history.parquet")
    Installation("", "", folder).run("train", "history.parquet", "--force", *_TRAINING.split())


def _send_visits(site: Installation, items: int, visitors: int) -> int:
    now_ms = time.time_ns() // 1_000_000
    clicks = big_shop.visits(visitors, items, now_ms - 5 * _MINUTE_MS, now_ms, seed=1)
    pq.write_table(clicks, site.folder / "visits.parquet")
    site.run("send", "visits.parquet")
    return len(clicks)


def _put_catalogue(port: int, token: str, records: Sequence[dict[str, Any]]) -> None:
    for start in range(0, len(records), _ITEMS_A_PUT):
        body = json.dumps(records[start : start + _ITEMS_A_PUT]).encode()
        reply = call(port, "PUT", "/v1/catalog", body, {"Authorization": f"Bearer {token}"})
        if reply.status != 202:
            raise RuntimeError(f"the catalogue was refused: {reply}")


def _check(answers: Sequence[Answer], sold_out: set[str]) -> None:
    """Require a full list from the model, based on the visitor's own session, with nothing sold out."""
    decoder, distinct = msgspec.json.Decoder(RankedList), set()
    for answer in answers:
        if answer.status != 200:
            raise RuntimeError(f"a request failed: {answer}")
        ranked = decoder.decode(answer.body)
        listed = frozenset(item.item_id for item in ranked.items)
        theirs = (ranked.user_id, ranked.session.events) == (
            f"visitor-{answer.request}",
            big_shop.CLICKS_A_VISIT,
        )
        if not theirs or ranked.degraded or not ranked.model or len(listed - sold_out) != 10:
            raise RuntimeError(f"a list is wrong: {answer}")
        distinct.add(listed)
    if len(distinct) < (visitors := len({answer.request for answer in answers})) / 2:
        raise RuntimeError(f"{visitors} visitors got only {len(distinct)} distinct lists")


def _measure(
    load: Load, server: psutil.Process, seconds: float, rate: int, sold_out: set[str]
) -> dict[str, float]:
    gc.disable()  # a collection here would count as the server's latency
    uvloop.run(load.closed_loop(seconds / 5))  # the server warms up, and reads the last of the catalogue
    cpu_before_s = sum(server.cpu_times()[:2])
    flat_out, took_s = uvloop.run(load.closed_loop(seconds))
    cpu_s = sum(server.cpu_times()[:2]) - cpu_before_s
    paced = uvloop.run(load.open_loop(rate, seconds))
    gc.enable()
    _check(flat_out + paced, sold_out)
    latencies_ms = np.percentile([answer.seconds * 1000 for answer in paced], [50, 90, 99, 100]).tolist()
    return {
        "requests_per_second": len(flat_out) / took_s,
        **dict(zip(("p50_ms", "p90_ms", "p99_ms", "max_ms"), latencies_ms, strict=True)),
        "server_cpu_us_per_request": cpu_s / len(flat_out) * 1e6,
        "server_memory_mb": server.memory_info().rss / 1e6,
    }


def run(items: int, visitors: int, seconds: float, rate: int, connections: int) -> dict[str, Any]:
    tokens = {"read_token": secrets.token_hex(), "admin_token": secrets.token_hex()}
    records = list(big_shop.catalogue(items))
    with (
        TemporaryDirectory() as folder,
        local_stack() as servers,
        Installation(servers.kafka, servers.redis, Path(folder), **tokens) as site,
    ):
        _train(site.folder, items, visitors)
        clicks = _send_visits(site, items, visitors)
        site.start_worker()
        (port,) = free_ports(1)
        server = psutil.Process(site.start_server(port).pid)
        _put_catalogue(port, tokens["admin_token"], records)
        site.wait_for(lambda: site.counts()["accepted"] == clicks and probe(port, "/readyz") == 200)
        paths = [f"/v1/recommendations?user_id=visitor-{visitor}&k=10" for visitor in range(visitors)]
        sold_out = {record["item_id"] for record in records if not record["available"]}
        figures = _measure(
            Load(port, tokens["read_token"], paths, connections), server, seconds, rate, sold_out
        )
    setup = {"items": items, "visitors": visitors, "connections": connections, "rate": rate}
    return setup | {name: round(value, 2) for name, value in figures.items()}
