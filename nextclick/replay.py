"""`nextclick replay`: the worker's engine over a log, with no server."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from inference.engine import Recommender
from inference.lists import log_origins
from inference.versions import ModelStore
from nextclick.logs import read_events
from nextclick.settings import Settings
from streams.behaviour import Behaviour
from streams.errors import NextclickError
from streams.memory import MemoryVisitors

BATCH_ROWS = 8192


def replay(
    events: pa.Table, visitors: MemoryVisitors, recommender: Recommender, batch_rows: int = BATCH_ROWS
) -> Iterator[list[bytes]]:
    """Yield the lists of each batch of events."""
    done = 0
    for batch in events.to_batches(batch_rows):
        origins = log_origins(batch, np.arange(done, done := done + len(batch)))
        yield recommender.lists(visitors.apply(batch).views, origins)


def run_replay(settings: Settings, logs: Sequence[str], history: Sequence[str] | None, out: Path) -> None:
    if out.exists() and any(Path(log).exists() and out.samefile(log) for log in [*logs, *(history or ())]):
        raise NextclickError(f"{out} is one of the logs to read; name another file with --out")
    store = ModelStore(settings.models)
    if (version := store.current()) is None:
        print(f"no model in {settings.models}: lists hold only a visitor's own items", file=sys.stderr)
    recommender = Recommender(store.load(version) if version else None, settings)
    events, visitors = read_events(logs, settings), MemoryVisitors(Behaviour(settings))
    for batch in read_events(history, settings).to_batches(BATCH_ROWS) if history else ():
        visitors.apply(batch)
    written = 0
    with out.open("wb") as file:
        for lists in replay(events, visitors, recommender):
            file.write(b"\n".join([*lists, b""]))
            written += len(lists)
    if duplicates := len(events) - written:
        print(f"{duplicates:,} duplicates, by their event_id, have no list", file=sys.stderr)
