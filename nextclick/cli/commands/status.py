"""`nextclick status`: query Kafka, Redis and the model store for the state of an installation."""

import asyncio
import math
import time
from collections.abc import Awaitable, Mapping
from itertools import accumulate
from json import dumps
from typing import Any

from aiokafka.errors import (
    GroupCoordinatorNotAvailableError,
    GroupLoadInProgressError,
    NotCoordinatorForGroupError,
)

from inference.model.store import BadVersionError, ModelStore
from nextclick.cli.commands.status_text import as_text
from nextclick.monitoring.figures import figures_of, model_age_s
from nextclick.settings import Settings
from streams.errors import NextclickError
from streams.state.store import StateStore
from streams.transport.errors import TRANSIENT_ERRORS, describe_error
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.group import PATIENCE_S, LagGauge, members, records_by_topic

Section = dict[str, Any]

_SAMPLE_S = 1.0
_KAFKA_TIMEOUT_S = 8
_SHARES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
_NO_COORDINATOR_YET = (
    GroupCoordinatorNotAvailableError,
    GroupLoadInProgressError,
    NotCoordinatorForGroupError,
)


async def _read_kafka(settings: Settings) -> Section:
    async with (
        asyncio.timeout(_KAFKA_TIMEOUT_S),
        Cluster.connect(settings) as cluster,
        (gauge := LagGauge(settings, cluster)).connected(),
    ):
        while True:
            try:
                workers = [member._asdict() for member in await members(settings)]
                return {"workers": workers, "lag_records": records_by_topic(await gauge.read())}
            except _NO_COORDINATOR_YET:
                await asyncio.sleep(0.2)


def _percentiles(buckets: Mapping[float, int]) -> Section | None:
    """Return the bounds of the histogram bucket of each percentile, or None if no event was timed."""
    if not (total := sum(buckets.values())):
        return None
    rows = list(zip((0, *buckets), buckets, accumulate(buckets.values()), strict=False))
    return {
        name: next(
            {"over_ms": low, "up_to_ms": high if math.isfinite(high) else None}
            for low, high, events in rows
            if events >= share * total
        )
        for name, share in _SHARES.items()
    }


def _read_redis(settings: Settings) -> Section:
    store = StateStore(settings, PATIENCE_S)
    before, started = figures_of(store.totals()), time.monotonic()
    time.sleep(_SAMPLE_S)
    now, seconds, size = figures_of(store.totals()), time.monotonic() - started, store.size()
    # A count falls if Redis is emptied or restored meanwhile.
    accepted = max(0, now.outcomes["accepted"] - before.outcomes["accepted"])
    timed = {bound: max(0, events - before.latency[bound]) for bound, events in now.latency.items()}
    return {
        "accepted_per_second": round(accepted / seconds, 1),
        "latency": {"now": _percentiles(timed), "all_time": _percentiles(now.latency)},
        "outcomes": now.outcomes,
        "rejected": now.rejected,
        "retimed": now.retimed,
        "lists": now.lists,
        "session_summaries": now.summaries,
        "open_sessions": size.open_sessions,
        "nodes": {name: node._asdict() for name, node in size.nodes.items()},
        "live_scores": {version: score._asdict() for version, score in now.scores.items()},
    }


def _read_models(settings: Settings, faults: dict[str, str]) -> Section:
    """Describe the version that a worker loads: the current one, or if that is bad the last good one."""
    store, model = ModelStore(settings.models), None
    if (current := store.current()) is not None:
        try:
            model = store.load(current)
        except BadVersionError as error:
            faults["model"], model = str(error), store.last_good()
    return {
        "version": model.version if model else None,
        "current": current,
        "age_seconds": model_age_s(model.version) if model else None,
        "data_age_seconds": time.time() - model.provenance.last_ms / 1000 if model else None,
    }


async def _gather(settings: Settings) -> Section:
    """Query all three sources. One that fails gives None, and its cause goes under `faults`."""
    faults: dict[str, str] = {}

    async def attempt(name: str, reading: Awaitable[Section]) -> Section | None:
        try:
            return await reading
        except (NextclickError, OSError, *TRANSIENT_ERRORS) as error:
            faults[name] = describe_error(error)
            return None

    kafka, redis, model = await asyncio.gather(
        attempt("kafka", _read_kafka(settings)),
        attempt("redis", asyncio.to_thread(_read_redis, settings)),
        attempt("model", asyncio.to_thread(_read_models, settings, faults)),
    )
    if kafka and not kafka["workers"]:
        faults["workers"] = f"no worker of {settings.name} is running; start one with nextclick worker"
    return {"name": settings.name, "kafka": kafka, "redis": redis, "model": model, "faults": faults}


def run_status(settings: Settings, json: bool) -> None:
    status = asyncio.run(_gather(settings))
    print(dumps(status) if json else as_text(status))
    if status["faults"]:
        raise NextclickError("\nnextclick: ".join(status["faults"].values()))
