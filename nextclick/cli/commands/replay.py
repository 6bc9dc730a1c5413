"""`nextclick replay`: run the worker's engine over logs, with no server."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from inference.list_json import ListWriter, log_origins
from inference.model.store import ModelStore
from nextclick.cli.commands.catalog import catalog_from
from nextclick.click_logs import read_events
from nextclick.settings import Settings
from offline_training.replay import Replay
from streams.errors import NextclickError


def run_replay(
    settings: Settings, logs: Sequence[str], history: Sequence[str] | None, catalog: Path | None, out: Path
) -> None:
    if out.exists() and any(Path(log).exists() and out.samefile(log) for log in [*logs, *(history or ())]):
        raise NextclickError(f"{out} is one of the logs to read; name another file with --out")
    store = ModelStore(settings.models)
    if (version := store.current()) is None:
        print(f"no model in {settings.models}: lists come from the log alone", file=sys.stderr)
    listed = catalog_from(catalog, settings)
    replay = Replay(store.load(version) if version else None, settings, settings, listed)
    writer, events = ListWriter(version), listed.variants.to_products(read_events(logs, settings))
    if history:
        replay.warm(listed.variants.to_products(read_events(history, settings)))
    written = done = 0
    with out.open("wb") as file:
        for batch, views, lists in replay.run(events):
            origins = log_origins(batch, np.arange(done, done := done + len(batch)))
            file.write(b"\n".join([*writer.write(views, lists, origins), b""]))
            written += len(views.rows)
    if duplicates := len(events) - written:
        print(f"{duplicates:,} duplicates, by their event_id, have no list", file=sys.stderr)
