"""The workers' counters, arranged for the console, `nextclick status` and Prometheus."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from inference.model.store import trained_at
from nextclick.monitoring.live_scores import LiveScore, live_scores
from streams.stages.visitor_state import LATENCIES_MS
from streams.state.store import Totals


class Figures(NamedTuple):
    outcomes: dict[str, int]  # events by outcome; each event has exactly one
    rejected: dict[str, int]  # by reason, the commonest first
    retimed: int
    foreign: int  # records of the events topic that no worker wrote
    lists: int
    summaries: int
    latency: dict[float, int]  # events in each latency bucket, by its upper bound in ms
    waited_ms: int  # the sum of those latencies
    scores: dict[str, LiveScore]


def _rejected(counts: Counter[str]) -> dict[str, int]:
    prefix = "rejected:"
    return {name.removeprefix(prefix): n for name, n in counts.most_common() if name.startswith(prefix)}


def figures_of(totals: Totals) -> Figures:
    counts, statistics = totals
    rejected = _rejected(counts)
    outcomes = {name: counts[name] for name in ("accepted", "duplicate", "ignored", "noted")}
    return Figures(
        outcomes=outcomes | {"rejected": sum(rejected.values())},
        rejected=rejected,
        retimed=counts["retimed"],
        foreign=counts["foreign"],
        lists=statistics["lists"],
        summaries=statistics["summaries"],
        latency={bound: statistics[f"latency_ms:{bound}"] for bound in LATENCIES_MS},
        waited_ms=statistics["waited_ms"],
        scores=live_scores(statistics),
    )


def model_age_s(version: str) -> float | None:
    """Return the seconds since the version was trained, or None if its name holds no time."""
    try:
        return (datetime.now(UTC) - trained_at(version)).total_seconds()
    except ValueError:
        return None
