"""`nextclick models`: inspect model versions, and choose the current one."""

import sys
from datetime import UTC, datetime
from typing import Any

import msgspec
from rich.console import Console
from rich.table import Table

from inference.model.store import BadVersionError, ModelStore
from nextclick.monitoring.live_scores import live_scores
from nextclick.settings import Settings
from streams.errors import NextclickError
from streams.state.store import StateStore
from streams.storage.ownership import Identity
from streams.transport.errors import TRANSIENT_ERRORS, describe_error

_REDIS_TIMEOUT_S = 1.0


def _own_store(settings: Settings) -> ModelStore:
    """Open the model store for writing, and refuse one that belongs to another installation."""
    store = ModelStore(settings.models)
    if user := Identity.offline(settings):
        store.ownership.check(user)
    return store


def _live(settings: Settings) -> dict[str, Any]:
    """Return each version's live scores from Redis, or none if Redis cannot be read."""
    try:
        scores = live_scores(StateStore(settings, _REDIS_TIMEOUT_S).statistics())
    except (NextclickError, *TRANSIENT_ERRORS) as error:
        print(f"no live scores: {describe_error(error)}", file=sys.stderr)
        return {}
    return {version: score._asdict() for version, score in scores.items()}


def _describe(store: ModelStore, version: str, current: str | None, live: dict[str, Any]) -> dict[str, Any]:
    manifest = msgspec.to_builtins(store.manifest(version))
    provenance = manifest.pop("provenance")
    return {**manifest, "current": version == current, "live": live.get(version), **provenance}


def _print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def _time(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M}"


def _pair(scores: dict[str, float], prefix: str = "") -> str:
    return (
        f"{scores[prefix + 'hit_rate']:.3f} / {scores[prefix + 'mrr']:.3f}"
        if prefix + "mrr" in scores
        else ""
    )


def _cells(row: dict[str, Any]) -> list[str]:
    if "fault" in row:
        return ["", "unreadable: see models show"]
    live = row["live"] or {}
    span = f"{_time(row['first_ms'])} to {_time(row['last_ms'])}"
    judged = f"{live['judged']:,}" if live else ""
    scores = [_pair(row["scores"], "validation_"), _pair(row["scores"], "gate_"), _pair(live), judged]
    return [f"{row['events']:,}", span, *scores]


def run_list(settings: Settings, json: bool) -> None:
    store = ModelStore(settings.models)
    current, names = store.current(), store.names()
    live, rows = _live(settings) if names else {}, []
    for version in names if current in (None, *names) else [str(current), *names]:
        try:
            rows.append(_describe(store, version, current, live))
            del rows[-1]["curves"]
        except BadVersionError as error:
            rows.append({"version": version, "current": version == current, "fault": str(error)})
    if json:
        _print_json(rows)
    elif not rows:
        print(f"no version in {settings.models}; run nextclick train", file=sys.stderr)
    else:
        scores = ("validation HR / MRR", "gate HR / MRR", "live HR / MRR", "live lists")
        table = Table("", "version", "events", "data (UTC)", *scores, box=None, pad_edge=False)
        for row in rows:
            table.add_row("current" if row["current"] else "", row["version"], *_cells(row))
        Console(width=200, markup=False, highlight=False).print(table)


def run_show(settings: Settings, version: str | None) -> None:
    store = ModelStore(settings.models)
    if (version := version or store.current()) is None:
        raise NextclickError(f"no current version in {settings.models}; run nextclick train")
    _print_json(_describe(store, version, store.current(), _live(settings)))


def run_promote(settings: Settings, version: str) -> None:
    store = _own_store(settings)
    store.load(version)
    store.make_current(version)
    print(version)


def run_rollback(settings: Settings) -> None:
    print(_own_store(settings).roll_back())


def run_prune(settings: Settings) -> None:
    deleted = _own_store(settings).prune(settings.keep_models)
    print("\n".join(f"deleted {version}" for version in deleted) or "nothing to delete")
