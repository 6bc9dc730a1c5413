"""The operations behind the API's routes. No visitor is kept in memory, so replicas are independent."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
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
from nextclick.runtime.wiring import Components, open_components, posting_refusal
from nextclick.settings import Settings
from streams.catalog_records import CatalogItem
from streams.errors import NextclickError
from streams.events import Kind, make_batch
from streams.state.store import Totals
from streams.transport.errors import TRANSIENT_ERRORS, describe_error
from streams.transport.kafka.producer import Producer
from streams.visitors.profile import describe_visitor

__all__ = ["Backend", "UnavailableError", "open_backend"]

log = logging.getLogger("nextclick")

_MAX_BATCH = 256
_LIST_TIMEOUT_S, _ADMIN_TIMEOUT_S = 0.25, 2.0  # for Redis
_KAFKA_TIMEOUT_S = 10
_BEHIND_FOR_S = 5


class Backend:
    def __init__(self, settings: Settings, components: Components) -> None:
        self.cluster = components.cluster
        self.metrics = ServingMetrics(components, lambda: None)  # always ready: it serves through any outage
        self.degraded_lists = 0
        self.settings = settings
        self._components = components
        self.catalog, self._erasures = components.shared.catalog, components.shared.erasures
        # Two readers, so that a slow console query cannot trip the circuit breaker for lists.
        self._reader = StateReader(settings, components.events.partitions, _LIST_TIMEOUT_S)
        self._admin_reader = StateReader(settings, components.events.partitions, _ADMIN_TIMEOUT_S)
        self._waiting: list[tuple[ListRequest, asyncio.Future[bytes]]] = []
        self._answering: asyncio.Task[None] | None = None
        self._error, self._error_at = "", -float(_BEHIND_FOR_S)

    async def report(self, error: Exception) -> None:
        """Record an error of a background follower, and pause before it retries."""
        if not self.behind():
            log.error("%s; the catalogue, erasures and signals may be behind", describe_error(error))
        self._error, self._error_at = describe_error(error), time.monotonic()
        await asyncio.sleep(0.5)

    def behind(self) -> str | None:
        """Return why the catalogue, erasures and signals may be stale, if they may."""
        return self._error if time.monotonic() - self._error_at < _BEHIND_FOR_S else None

    async def recommend(self, request: ListRequest) -> bytes:
        """Return a list as JSON. Requests that arrive while a batch is being ranked form the next batch."""
        self._waiting.append((request, answer := asyncio.get_running_loop().create_future()))
        if self._answering is None or self._answering.done():
            self._answering = asyncio.create_task(self._answer_waiting())
        document: bytes = await answer
        return document

    async def _answer_waiting(self) -> None:
        while waiting := self._waiting[:_MAX_BATCH]:
            del self._waiting[:_MAX_BATCH]
            try:
                documents = await self._components.feed.thread.call(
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
            states, clocks_ms = self._reader.visitors(users)
        except UnavailableError:
            states, clocks_ms, degraded = [b""] * size, [0] * size, True
            self.degraded_lists += size
        columns = {"item_id": [request.item_id for request in requests], "event_type": ["view"] * size}
        batch = make_batch(size, user_id=users, timestamp=clocks_ms, record=np.full(size, -1), **columns)
        views = self._reader.behaviour.views_of_requests(
            batch, states, self._erasures.cutoffs_of(batch["user_id"])
        )
        return self._components.current.recommender.respond(batch, views, requests, degraded)

    def warm_up(self) -> None:
        self._answer([ListRequest()])
        describe_visitor(self._reader.behaviour.view("", b""))

    async def profile(self, user_id: str) -> dict[str, Any] | None:
        (state,), (clock_ms,) = await asyncio.to_thread(self._admin_reader.visitors, [user_id])
        views = self._admin_reader.behaviour.view(
            user_id, state, clock_ms, self._erasures.cutoffs_of(pa.array([user_id]))[0]
        )
        return {"user_id": user_id, **describe_visitor(views)} if views.rows["end"][0] else None

    async def _write(self, sending: Awaitable[Any]) -> Any:
        """Await a write to Kafka, and raise `UnavailableError` on a timeout or a transient error."""
        try:
            return await asyncio.wait_for(sending, _KAFKA_TIMEOUT_S)
        except MessageSizeTooLargeError:  # sending it again would not help
            raise
        except TRANSIENT_ERRORS as error:
            raise UnavailableError(describe_error(error)) from error

    async def produce(self, send: Callable[[Producer], Awaitable[None]]) -> None:
        """Write to Kafka with the server's producer."""
        await self._write(send(self._components.producer))

    async def post_events(self, values: Sequence[bytes]) -> None:
        """Send the records to the topic of posted events. If any would be rejected, raise and send none."""
        if self.settings.posted not in self._components.click_topics:
            raise UnavailableError(posting_refusal(self.settings))
        now_ms = time.time_ns() // 1_000_000
        batch = self._components.decoder.decode(values, [now_ms] * len(values), now_ms)
        for row in batch.filter(batch["kind"].to_numpy() == Kind.REJECTED).slice(0, 1).to_pylist():
            raise NextclickError(f"event {row['record']}: {row['event_type']}: {row['query']}")
        keys = batch["user_id"].filter(batch["index"].to_numpy() == 0)
        await self._write(self._components.producer.send_keyed(self.settings.posted, keys, values))

    async def change_catalog(self, changes: Mapping[str, CatalogItem | None]) -> None:
        await self._write(send_changes(self.settings, self._components.producer, changes))

    async def forget(self, user_id: str) -> None:
        recording = record_erasure(
            self.settings, self.cluster, self._components.producer, self._components.events, user_id
        )
        self._erasures.read([await self._write(recording)])
        with suppress(UnavailableError):  # then a worker removes it
            await asyncio.to_thread(self._admin_reader.delete, user_id)

    async def totals(self) -> Totals:
        return await asyncio.to_thread(self._admin_reader.totals)

    @property
    def model(self) -> Model | None:
        return self._components.current.recommender.model

    def item(self, item_id: str) -> CatalogItem | None:
        return self._components.feed.thread.call_and_wait(self.catalog.item, item_id)

    def browse(self, count: int) -> list[CatalogItem]:
        return self._components.feed.thread.call_and_wait(self.catalog.browse, count)

    def interests(self) -> list[dict[str, Any]]:
        return self._components.feed.thread.call_and_wait(self._components.current.recommender.names.all)


@asynccontextmanager
async def open_backend(settings: Settings) -> AsyncIterator[Backend]:
    async with open_components(settings) as components:
        backend = Backend(settings, components)
        backend.warm_up()
        async with components.following(backend.report):
            yield backend
