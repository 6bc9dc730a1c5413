"""Clicks sent on a fixed schedule, each timed from when it was due until a consumer has its list."""

import gc
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from confluent_kafka import Consumer
from msgspec.json import encode

from streams.jit.kernels import Doubles
from tests.support.installation import Installation

_LAST_LIST_S = 120
# Beyond this rate a request for each click would swamp the broker, so it lingers as clients usually do.
_MOST_UNBATCHED, _LINGER_MS = 2000, 5


class Pacer:
    """A visitor's lists come in the order of their clicks, so the key is enough to pair them."""

    def __init__(self, site: Installation, consumer: Consumer, clicks: pa.Table) -> None:
        self._topic, self._consumer = site.clicks, consumer
        self._producers = [site.producer(linger_ms=ms, socket_nagle_disable=True) for ms in (0, _LINGER_MS)]
        rows = clicks.select(["user_id", "item_id", "event_type", "timestamp"]).to_pylist()
        self._clicks = iter([(row["user_id"].encode(), encode(row)) for row in rows])

    def send(self, count: int, per_second: float) -> Doubles:
        """Return each click's latency in ms. A slow answer never delays the next click."""
        waiting: dict[bytes | None, deque[int]] = defaultdict(deque)
        received, sent, answered = np.zeros(count), 0, 0
        producer = self._producers[per_second > _MOST_UNBATCHED]
        gc.disable()
        started = time.perf_counter()
        while answered < count:
            while sent < count and time.perf_counter() - started >= sent / per_second:
                key, value = next(self._clicks)
                producer.produce(self._topic, value, key)
                waiting[key].append(sent)
                sent += 1
            producer.poll(0)
            first = self._consumer.poll(0.001)
            lists = [first, *self._consumer.consume(1000, 0)] if first is not None else []
            now = time.perf_counter() - started
            for record in lists:
                if record.error() is None:
                    received[waiting[record.key()].popleft()] = now
                    answered += 1
            if now > count / per_second + _LAST_LIST_S:
                raise RuntimeError(f"{count - answered} of {count} clicks got no list")
        gc.enable()
        return (received - np.arange(count) / per_second) * 1000


@contextmanager
def pacing(site: Installation, clicks: pa.Table) -> Iterator[Pacer]:
    for topic in (site.clicks, site.lists):
        site.create_topic(topic, 8)
    with site.consumer(site.lists, enable_partition_eof=False, fetch_wait_max_ms=500) as consumer:
        yield Pacer(site, consumer, clicks)
