"""A worker's figures, for Prometheus."""

from collections.abc import Callable, Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from streams.transport.progress import Progress


class WorkerMetrics(Collector):
    def __init__(self, progress: Progress, touches: Callable[[], int]) -> None:
        self._progress = progress
        self._touches = touches

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("nextclick_ready", "1 while /readyz passes", self._progress.unready() is None)
        yield GaugeMetricFamily(
            "nextclick_lag_records", "Unread records of this worker's partitions", self._progress.lag
        )
        yield CounterMetricFamily("nextclick_touches", "Touches counted in the live signals", self._touches())
