"""Prometheus metrics of the HTTP API."""

from collections.abc import Callable, Iterator
from functools import cache

from aiohttp.web import AbstractResource
from prometheus_client import Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class RequestMetrics(Collector):
    def __init__(self, degraded_lists: Callable[[], int], behind: Callable[[], str | None]) -> None:
        requests = Counter("nextclick_http_requests", "Requests answered", ["route", "status"], registry=None)
        seconds = Histogram(
            "nextclick_http_request_seconds", "Time to answer", ["route"], buckets=_BUCKETS_S, registry=None
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self._kept, self._degraded_lists = (requests, seconds), degraded_lists
        self._behind = behind

    def collect(self) -> Iterator[Metric]:
        for metric in self._kept:
            yield from metric.collect()
        yield CounterMetricFamily(
            "nextclick_degraded_lists", "Lists made without Redis", self._degraded_lists()
        )
        yield GaugeMetricFamily(
            "nextclick_api_behind",
            "1 while the catalogue, erasures and signals may be stale",
            self._behind() is not None,
        )

    def record(self, resource: AbstractResource | None, status: int, seconds: float) -> None:
        route = "other" if resource is None else resource.canonical  # raw paths would be unbounded labels
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)
