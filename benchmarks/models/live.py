"""Accuracy of the lists that three workers put on Kafka, beside `replay`'s on the same events.

The model is trained on the first 90% of the log, which the workers then drain as a backlog. The rest is sent
at a steady pace, and its lists are scored against each visitor's next item in the session.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.support.data import log_path
from inference.rank_metrics import reciprocal_ranks
from nextclick.stack import local_stack
from nextclick.stack.server import free_ports
from offline_training.data.sessions import next_items
from offline_training.readers import read_log
from streams.clicks.settings import ClickSettings
from streams.jit.strings import keys_of, texts_of
from tests.support.installation import Installation, probe

_COLUMNS = ["user_id", "item_id", "event_type", "timestamp"]
_TOP_K, _GAP_MS, _WORKERS = 20, 30 * 60_000, 3


class _Item(msgspec.Struct):
    item_id: str


class _List(msgspec.Struct):
    user_id: str
    seq: int
    items: list[_Item]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--log", default="globo", help="name of a Parquet log")
    parser.add_argument("--pace", type=int, default=1500, help="events a second")


def _scores(name: str, later: pa.Table, lists: list[_List]) -> dict[str, float]:
    """`lists` hold each visitor's in the order of their events."""
    by_visitor: dict[str, list[_List]] = defaultdict(list)
    for answer in reversed(lists):
        by_visitor[answer.user_id].append(answer)
    gains = []
    for user, target in zip(later["user_id"].to_pylist(), next_items(later, _GAP_MS), strict=True):
        items = [item.item_id for item in by_visitor[user].pop().items]
        if target:
            keys = keys_of(texts_of(items))
            gains.append(reciprocal_ranks(keys[None], np.array([target]))[0] if items else 0.0)
    return {
        f"{name}_hr": round(float(np.mean(np.array(gains) > 0)), 4),
        f"{name}_mrr": round(float(np.mean(gains)), 4),
    }


def _send_at_pace(site: Installation, later: pa.Table, pace: int) -> None:
    producer, started = site.producer(linger_ms=1), time.monotonic()
    for number, click in enumerate(later.to_pylist()):
        time.sleep(max(0, started + number / pace - time.monotonic()))
        producer.produce(site.clicks, msgspec.json.encode(click), click["user_id"])
        producer.poll(0)
    producer.flush()


def run(log: str, pace: int) -> dict[str, Any]:
    table = read_log([str(log_path(log))], ClickSettings()).events.select(_COLUMNS)
    history, later = table.slice(0, len(table) * 9 // 10), table.slice(len(table) * 9 // 10)
    with (
        TemporaryDirectory() as name,
        local_stack() as servers,
        Installation(servers.kafka, servers.redis, folder := Path(name), top_k=_TOP_K) as site,
    ):
        pq.write_table(history, folder / "history.parquet")
        pq.write_table(later, folder / "later.parquet")
        site.run("train", "history.parquet")
        site.run("replay", "later.parquet", "--history", "history.parquet", "--out", "lists.jsonl")
        replayed = msgspec.json.Decoder(_List).decode_lines((folder / "lists.jsonl").read_bytes())

        site.run("send", "history.parquet")
        for port in (ports := free_ports(_WORKERS)):
            site.start_worker("--port", port)
        site.wait_for(lambda: site.counts()["accepted"] == len(history), 3600, 1)
        site.wait_for(lambda: all(probe(port, "/readyz") == 200 for port in ports))
        site.delete_records(site.lists)
        _send_at_pace(site, later, pace)
        site.wait_for(lambda: site.counts()["accepted"] == len(table))
        answers = (
            msgspec.json.decode(record.value() or b"", type=_List) for record in site.records(site.lists)
        )
        streamed = sorted({(a.user_id, a.seq): a for a in answers}.values(), key=lambda answer: answer.seq)
    figures = _scores("kafka", later, streamed) | _scores("replay", later, replayed)
    ratios = {
        f"{key}_ratio": round(figures[f"kafka_{key}"] / figures[f"replay_{key}"], 4) for key in ("hr", "mrr")
    }
    return {"log": log, "workers": _WORKERS, "pace": pace, **figures, **ratios}
