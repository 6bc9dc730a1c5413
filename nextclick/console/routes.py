"""The console's own routes, for the data that the public API does not give."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from aiohttp import web

from inference.model.store import ModelStore
from nextclick.api.backend import Backend
from nextclick.api.parsing import read_entries
from nextclick.api.responses import Handler, answer
from nextclick.console.figures import for_page
from nextclick.console.page import add_page
from nextclick.monitoring.figures import figures_of
from nextclick.settings import Settings
from streams.jit.strings import unpack
from streams.transport.errors import TRANSIENT_ERRORS
from streams.transport.kafka.group import LagGauge, records_by_topic

_SHOWN_PRODUCTS = 120
_SHOWN_VERSIONS = 50


class _Sources:
    """The routes' handlers. The backend's look-ups wait for the ranking thread, so they run in threads."""

    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend = backend
        self._models = ModelStore(settings.models)
        self._lag = LagGauge(settings, backend.cluster)

    async def connected(self, _: web.Application) -> AsyncIterator[None]:
        async with self._lag.connected():
            yield

    def _version(self) -> str | None:
        return self._backend.model.version if self._backend.model else None

    def _described(self, item_id: str) -> dict[str, Any]:
        item = self._backend.item(item_id)
        title, categories = (item.title, item.categories) if item else ("", ())
        return {"item_id": item_id, "title": title or item_id, "categories": categories}

    async def _describe(self, item_ids: list[str]) -> list[dict[str, Any]]:
        return await asyncio.to_thread(lambda: [self._described(item_id) for item_id in item_ids])

    def _popular(self) -> list[str]:
        if not (model := self._backend.model):
            return []
        item_ids = unpack(model.item_ids)
        return [item_ids[item].decode() for item in model.parameters.candidates.popular[:_SHOWN_PRODUCTS]]

    async def status(self, _: web.Request) -> object:
        try:
            lag = records_by_topic(await self._lag.read())
        except TRANSIENT_ERRORS:
            lag = None
        return {"model": self._version(), "lag": lag, **for_page(figures_of(await self._backend.totals()))}

    async def versions(self, _: web.Request) -> object:
        versions = [
            {"version": name, "events": made.events, "first_ms": made.first_ms, "last_ms": made.last_ms}
            for name, made in (await asyncio.to_thread(self._models.versions))[:_SHOWN_VERSIONS]
        ]
        return {"current": self._version(), "versions": versions}

    async def interests(self, _: web.Request) -> object:
        model = self._backend.model
        return {
            "version": self._version(),
            "interests": await asyncio.to_thread(self._backend.interests) if model else [],
            "transitions": model.parameters.hmm.transitions.tolist() if model else [],
        }

    async def products(self, _: web.Request) -> object:
        listed = [item.item_id for item in await asyncio.to_thread(self._backend.browse, _SHOWN_PRODUCTS)]
        return await self._describe(listed or self._popular())

    async def items(self, request: web.Request) -> object:
        return await self._describe(await read_entries(request, str))


def _as_json(source: Callable[[web.Request], Awaitable[object]]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return answer(await source(request))

    return handle


def add_console(
    app: web.Application, backend: Backend, settings: Settings, guard: Callable[[Handler], Handler]
) -> None:
    """Serve the page at `/`, and its data under `/console/`, each route behind `guard`."""
    sources = _Sources(backend, settings)
    app.cleanup_ctx.append(sources.connected)
    add_page(app)
    for source in (sources.status, sources.versions, sources.interests, sources.products):
        app.router.add_get(f"/console/{source.__name__}", guard(_as_json(source)))
    app.router.add_post("/console/items", guard(_as_json(sources.items)))
