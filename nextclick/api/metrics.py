"""A server's figures, for Prometheus."""

from collections.abc import Callable
from functools import cache

from aiohttp.web import AbstractResource
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class RequestMetrics:
    def __init__(self, ready: Callable[[], bool]) -> None:
        self.registry = registry = CollectorRegistry()
        Gauge("nextclick_ready", "1 while /readyz passes", registry=registry).set_function(ready)
        requests = Counter(
            "nextclick_http_requests", "Requests answered", ["route", "status"], registry=registry
        )
        seconds = Histogram(
            "nextclick_http_request_seconds",
            "Time to answer",
            ["route"],
            buckets=_BUCKETS_S,
            registry=registry,
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)

    def record(self, resource: AbstractResource | None, status: int, seconds: float) -> None:
        route = "other" if resource is None else resource.canonical  # a caller's own paths have no bound
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)
