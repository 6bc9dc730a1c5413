"""Prometheus collectors. They read plain counters at each scrape, so they add no cost to an event."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import Protocol

import numpy as np
from prometheus_client import PROCESS_COLLECTOR, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from inference.ranking.ranker import SharedState
from inference.recommender import CurrentRecommender
from nextclick.monitoring.figures import Figures, figures_of, model_age_s
from nextclick.monitoring.live_scores import LiveScore
from nextclick.monitoring.poller import Poller
from streams.clicks.rejects import Reason
from streams.stages.signal_feed import SignalFeed
from streams.state.store import StateStore
from streams.transport.consumer.read_loop import ReadLoop

_SCORED_VERSIONS = 4  # bounds the labels: a worker may serve hundreds of versions
_NO_MODEL = "none"


class Observed(Protocol):
    """The components of a worker or an API server that the metrics are read from."""

    @property
    def current(self) -> CurrentRecommender: ...
    @property
    def shared(self) -> SharedState: ...
    @property
    def feed(self) -> SignalFeed: ...


def _by(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    meaning: str,
    label: str,
    values: Mapping[str, float],
) -> Metric:
    family = kind(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class ServingMetrics(Collector):
    """The metrics that workers and API servers have in common."""

    def __init__(self, components: Observed, unready: Callable[[], str | None]) -> None:
        self._components = components
        self._unready = unready

    def collect(self) -> Iterator[Metric]:
        gauge, counter = GaugeMetricFamily, CounterMetricFamily
        current, index = self._components.current, self._components.shared.catalog.index
        yield from PROCESS_COLLECTOR.collect()
        yield gauge("nextclick_ready", "1 while /readyz passes", self._unready() is None)
        yield counter(
            "nextclick_touches", "Updates counted in the live signals", self._components.feed.update_count
        )
        available = np.count_nonzero(index.items["available"])
        yield gauge("nextclick_catalog_items", "Items that the catalogue has as available", int(available))
        model = current.recommender.model
        serving = {model.version if model else _NO_MODEL: 1}
        yield _by(gauge, "nextclick_model_info", "The version being served", "version", serving)
        if model and (age_s := model_age_s(model.version)) is not None:
            yield gauge("nextclick_model_age_seconds", "Time since it was trained", age_s)
        if model:
            age_s = time.time() - model.provenance.last_ms / 1000
            yield gauge("nextclick_model_data_age_seconds", "Age of the newest event it learnt from", age_s)
        yield counter("nextclick_model_load_failures", "Failed tries to load a version", current.failures)
        failing = current.trouble is not None
        yield gauge("nextclick_model_failing", "1 while the current version cannot be loaded", failing)


class WorkerMetrics(ServingMetrics):
    def __init__(self, components: Observed, read_loop: ReadLoop, store: StateStore, poller: Poller) -> None:
        super().__init__(components, read_loop.progress.unready)
        self._read_loop = read_loop
        self._store = store
        self._poller = poller

    def collect(self) -> Iterator[Metric]:
        counter, figures = CounterMetricFamily, figures_of(totals := self._store.written())
        yield from super().collect()
        yield from _traffic(figures)
        shortened = {kind: totals.statistics[f"shortened_{kind}"] for kind in ("lists", "summaries")}
        yield _by(counter, "nextclick_shortened", "Records shortened to fit their topic", "kind", shortened)
        yield from _scores(figures.scores, self._components.current.recommender.version or _NO_MODEL)
        yield from _polled(self._poller)
        yield _by(
            counter,
            "nextclick_faults",
            "Faults that were waited out",
            "server",
            self._read_loop.transient_errors,
        )
        yield _by(counter, "nextclick_lost_offsets", "Offsets found gone", "topic", self._read_loop.lost())


def _traffic(figures: Figures) -> Iterator[Metric]:
    counter = CounterMetricFamily
    # Each starts at 0, or Prometheus would miss its first rise.
    reasons = Counter(dict.fromkeys([*map(str, Reason), "other"], 0))
    for reason, events in figures.rejected.items():
        reasons[reason if reason in reasons else "other"] += events
    yield _by(counter, "nextclick_events", "Events committed", "outcome", figures.outcomes)
    yield _by(counter, "nextclick_rejected_events", "Events dead-lettered", "reason", reasons)
    yield counter("nextclick_retimed_events", "Events whose time lay in the future", figures.retimed)
    yield counter("nextclick_foreign_records", "Events-topic records that no worker wrote", figures.foreign)
    yield counter("nextclick_lists", "Lists delivered", figures.lists)
    yield counter("nextclick_session_summaries", "Session summaries delivered", figures.summaries)
    bounds = (floatToGoString(bound_ms / 1000) for bound_ms in figures.latency)  # type: ignore[no-untyped-call]
    yield HistogramMetricFamily(
        "nextclick_click_to_list_seconds",
        "From a click's Kafka time to the delivery of its list",
        list(zip(bounds, accumulate(figures.latency.values()), strict=True)),
        figures.waited_ms / 1000,
    )


def _scores(scores: Mapping[str, LiveScore], serving: str) -> Iterator[Metric]:
    versions = [*list(scores)[-_SCORED_VERSIONS:], serving]
    shown = {version: scores.get(version, LiveScore(0, 0, 0)) for version in versions}
    for name, meaning in (
        ("judged", "Lists that a move to another item followed"),
        ("hits", "Judged lists that held that item"),
        ("reciprocal_ranks", "Sum of 1 / rank over the hits"),
    ):
        values = {version: getattr(score, name) for version, score in shown.items()}
        yield _by(CounterMetricFamily, f"nextclick_live_{name}", meaning, "version", values)


def _polled(poller: Poller) -> Iterator[Metric]:
    gauge = GaugeMetricFamily
    if lag := poller.lag.value:
        yield _by(gauge, "nextclick_lag_records", "Records beyond the group's offsets", "topic", lag.records)
        yield _by(gauge, "nextclick_lag_seconds", "How long the oldest has waited", "topic", lag.seconds)
    if size := poller.size.value:
        yield gauge("nextclick_open_sessions", "Visitors with a session to close", size.open_sessions)
        for name, meaning in (
            ("memory_bytes", "Memory that Redis uses"),
            ("memory_limit_bytes", "Its maxmemory, or 0"),
            ("keys", "Keys in its database: about one a visitor"),
        ):
            values = {address: getattr(node, name) for address, node in size.nodes.items()}
            yield _by(gauge, f"nextclick_redis_{name}", meaning, "node", values)
