"""What an API server does, apart from HTTP. It keeps no visitor, so any number of copies can run."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
from aiokafka.errors import MessageSizeTooLargeError

from inference.model.parameters import Model
from inference.requests import ListRequest
from nextclick.api.state_reader import StateReader, UnavailableError
from nextclick.erasure.recording import record_erasure
from nextclick.monitoring.metrics import ServingMetrics
from nextclick.runtime.sending import send_changes
from nextclick.runtime.wiring import Components, open_components
from nextclick.settings import Settings
from streams.catalog_records import CatalogItem
from streams.errors import NextclickError
from streams.events import Kind, make_batch
from streams.transport.consumer.work import TRANSIENT_ERRORS, describe_error
from streams.transport.redis.store import Totals
from streams.visitors.profile import features

__all__ = ["Backend", "UnavailableError", "open_backend"]

log = logging.getLogger("nextclick")

_MOST_AT_ONCE = 256
_LIST_PATIENCE_S, _ADMIN_PATIENCE_S = 0.25, 2.0  # for Redis
_KAFKA_PATIENCE_S = 10
_FAULT_COUNTS_FOR_S = 5


class Backend:
    def __init__(self, settings: Settings, parts: Components) -> None:
        self.cluster = parts.cluster
        self.metrics = ServingMetrics(parts, lambda: None)  # it answers through any outage
        self.degraded_lists = 0
        self._settings = settings
        self._parts = parts
        self._catalog, self._erasures = parts.shared.catalog, parts.shared.erasures
        # Apart, so that a slow answer to the console cannot trip the circuit breaker of customers' lists.
        self._readings = StateReader(settings, parts.events.partitions, _LIST_PATIENCE_S)
        self._admin_readings = StateReader(settings, parts.events.partitions, _ADMIN_PATIENCE_S)
        self._waiting: list[tuple[ListRequest, asyncio.Future[bytes]]] = []
        self._answering: asyncio.Task[None] | None = None
        self._fault, self._fault_at = "", -float(_FAULT_COUNTS_FOR_S)

    async def report(self, error: Exception) -> None:
        if not self.behind():
            log.error("%s; the catalogue, erasures and signals may be behind", describe_error(error))
        self._fault, self._fault_at = describe_error(error), time.monotonic()
        await asyncio.sleep(0.5)

    def behind(self) -> str | None:
        """Return why the catalogue, erasures and signals may be stale, if they may."""
        return self._fault if time.monotonic() - self._fault_at < _FAULT_COUNTS_FOR_S else None

    async def recommend(self, request: ListRequest) -> bytes:
        """Return a list's JSON. Asks that come while others are being answered are answered together."""
        self._waiting.append((request, answer := asyncio.get_running_loop().create_future()))
        if self._answering is None or self._answering.done():
            self._answering = asyncio.create_task(self._answer_waiting())
        document: bytes = await answer
        return document

    async def _answer_waiting(self) -> None:
        while waiting := self._waiting[:_MOST_AT_ONCE]:
            del self._waiting[:_MOST_AT_ONCE]
            try:
                documents = await self._parts.feed.thread.call(
                    self._answer, [request for request, _ in waiting]
                )
                for (_, answer), document in zip(waiting, documents, strict=True):
                    if not answer.done():  # its client may have gone
                        answer.set_result(document)
            except Exception as error:
                for answer in (answer for _, answer in waiting if not answer.done()):
                    answer.set_exception(error)

    def _answer(self, requests: Sequence[ListRequest]) -> list[bytes]:
        users, size, degraded = [request.user_id for request in requests], len(requests), False
        try:
            states, clocks_ms = self._readings.visitors(users)
        except UnavailableError:
            states, clocks_ms, degraded = [b""] * size, [0] * size, True
            self.degraded_lists += size
        columns = {"item_id": [request.item_id for request in requests], "event_type": ["view"] * size}
        batch = make_batch(size, user_id=users, timestamp=clocks_ms, record=np.full(size, -1), **columns)
        views = self._readings.behaviour.look(batch, states, self._erasures.cutoffs_of(batch["user_id"]))
        return self._parts.current.recommender.respond(batch, views, requests, degraded)

    def warm_up(self) -> None:
        self._answer([ListRequest()])
        features(self._readings.behaviour.view("", b""))

    async def features(self, user_id: str) -> dict[str, Any] | None:
        (state,), (clock_ms,) = await asyncio.to_thread(self._admin_readings.visitors, [user_id])
        views = self._admin_readings.behaviour.view(
            user_id, state, clock_ms, self._erasures.cutoffs_of(pa.array([user_id]))[0]
        )
        return {"user_id": user_id, **features(views)} if views.rows["end"][0] else None

    async def _write(self, sending: Awaitable[Any]) -> Any:
        try:
            return await asyncio.wait_for(sending, _KAFKA_PATIENCE_S)
        except MessageSizeTooLargeError:  # sending it again would not help
            raise
        except TRANSIENT_ERRORS as error:
            raise UnavailableError(describe_error(error)) from error

    async def post_events(self, values: Sequence[bytes]) -> None:
        """Deliver the records to the first click topic, unless one of them would be rejected."""
        now_ms = time.time_ns() // 1_000_000
        batch = self._parts.decoder.decode(values, [now_ms] * len(values), now_ms)
        for row in batch.filter(batch["kind"].to_numpy() == Kind.REJECTED).slice(0, 1).to_pylist():
            raise NextclickError(f"event {row['record']}: {row['event_type']}: {row['query']}")
        keys = batch["user_id"].filter(batch["index"].to_numpy() == 0)
        await self._write(self._parts.producer.send_keyed(self._settings.clicks_topic[0], keys, values))

    async def change_catalog(self, changes: Mapping[str, CatalogItem | None]) -> None:
        await self._write(send_changes(self._settings, self._parts.producer, changes))

    async def forget(self, user_id: str) -> None:
        recording = record_erasure(
            self._settings, self.cluster, self._parts.producer, self._parts.events, user_id
        )
        self._erasures.read([await self._write(recording)])
        with suppress(UnavailableError):  # then a worker removes it
            await asyncio.to_thread(self._admin_readings.delete, user_id)

    async def totals(self) -> Totals:
        return await asyncio.to_thread(self._admin_readings.totals)

    @property
    def model(self) -> Model | None:
        return self._parts.current.recommender.model

    def item(self, item_id: str) -> CatalogItem | None:
        return self._parts.feed.thread.call_and_wait(self._catalog.item, item_id)

    def browse(self, count: int) -> list[CatalogItem]:
        return self._parts.feed.thread.call_and_wait(self._catalog.browse, count)

    def interests(self) -> list[dict[str, Any]]:
        return self._parts.feed.thread.call_and_wait(self._parts.current.recommender.names.all)


@asynccontextmanager
async def open_backend(settings: Settings) -> AsyncIterator[Backend]:
    async with open_components(settings) as parts:
        backend = Backend(settings, parts)
        backend.warm_up()
        async with parts.following(backend.report):
            yield backend
