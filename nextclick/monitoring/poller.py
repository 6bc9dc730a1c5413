"""Polling Kafka's lag and Redis's size in the background, so that no scrape waits for a server."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Generic, NamedTuple, TypeVar

from streams.errors import NextclickError
from streams.state.store import StateStore
from streams.transport.errors import TRANSIENT_ERRORS
from streams.transport.kafka.group import BacklogAges, LagGauge, records_by_topic

T = TypeVar("T")

_EVERY_S = 2.0
_STALE_S = 10.0


class Lag(NamedTuple):
    records: dict[str, int]
    seconds: dict[str, float]


class Polled(Generic[T]):
    def __init__(self, read: Callable[[], Awaitable[T]]) -> None:
        self._read = read
        self._value: T | None = None
        self._taken_at = 0.0

    @property
    def value(self) -> T | None:
        """Return the latest value, or None while the server fails or hangs, so that none is shown stale."""
        return self._value if time.monotonic() - self._taken_at < _STALE_S else None

    async def follow(self) -> None:
        while True:
            try:
                self._value, self._taken_at = await self._read(), time.monotonic()
            except (NextclickError, *TRANSIENT_ERRORS):
                self._value = None
            await asyncio.sleep(_EVERY_S)


class Poller:
    def __init__(self, gauge: LagGauge, store: StateStore) -> None:
        self._gauge = gauge
        self._ages = BacklogAges()
        self.lag = Polled(self._read_lag)
        self.size = Polled(lambda: asyncio.to_thread(store.size))

    async def _read_lag(self) -> Lag:
        backlog = await self._gauge.read()
        return Lag(records_by_topic(backlog), self._ages.seconds_by_topic(backlog))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._gauge.connected():
            tasks = [asyncio.create_task(self.lag.follow()), asyncio.create_task(self.size.follow())]
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()
