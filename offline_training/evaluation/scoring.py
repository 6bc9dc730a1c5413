"""Computes each method's metrics from its lists."""

from collections.abc import Sequence

import numpy as np

from offline_training.evaluation.baselines.tuning import Entry
from offline_training.evaluation.cases import Cases, segments_of
from offline_training.evaluation.metrics import bootstrap, coverage, measure
from offline_training.evaluation.results import METRIC_TITLES, Estimate, Method
from offline_training.evaluation.timeline import Timeline
from streams.jit.kernels import Doubles


def _estimates(table: Doubles) -> dict[str, Estimate]:
    return {name: Estimate(*row) for name, row in zip(METRIC_TITLES, table.round(6).tolist(), strict=True)}


def score(timeline: Timeline, cases: Cases, entries: Sequence[tuple[str, Entry]], seed: int) -> list[Method]:
    """Score (kind, entry) pairs. Each is also compared with the first."""
    values = np.stack([measure(timeline, cases.events, cases.split, entry.lists) for _, entry in entries], 1)
    visitors = timeline.visitors[cases.events]
    segments = {
        name: bootstrap(values[members], visitors[members], seed)
        for name, members in segments_of(timeline, cases.events).items()
        if members.any()
    }
    gaps = bootstrap(values - values[:, :1], visitors, seed)
    return [
        Method(
            name=entry.name,
            kind=kind,
            live=entry.live,
            settings=entry.settings,
            coverage=round(coverage(timeline, entry.lists), 6),
            metrics={name: _estimates(tables[at]) for name, tables in segments.items()},
            versus_nextclick=_estimates(gaps[at]),
        )
        for at, (kind, entry) in enumerate(entries)
    ]
