"""The routes /healthz, /readyz and /metrics, which every long-running process serves."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.registry import Collector

from nextclick.runtime.listening import listening
from streams.transport.consumer.progress import Progress

Check = Callable[[], str | None]  # returns why the probe fails, or None if it passes

JSON_HEADERS = {
    "Content-Type": "application/json",
    "Cache-Control": "no-store",  # a shared cache would serve a stale probe, or another visitor's list
    "X-Content-Type-Options": "nosniff",
}


class Health(msgspec.Struct):
    """The outcome of a probe."""

    ok: bool
    cause: str | None


def _probe(check: Check) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        cause = check()
        body = msgspec.json.encode(Health(cause is None, cause and cause.encode(errors="replace").decode()))
        return web.Response(body=body, status=503 if cause else 200, headers=JSON_HEADERS)

    return handle


def probe_handlers(unhealthy: Check, unready: Check, *collectors: Collector) -> dict[str, Handler]:
    """Return the GET handler of each of the three paths."""

    async def scrape(_: web.Request) -> web.Response:
        body = b"".join(generate_latest(collector) for collector in collectors)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    return {"/healthz": _probe(unhealthy), "/readyz": _probe(unready), "/metrics": scrape}


@asynccontextmanager
async def serving_probes(host: str, port: int, progress: Progress, metrics: Collector) -> AsyncIterator[None]:
    """Serve the probes and metrics alone, for a process that has no other HTTP routes."""
    app = web.Application()
    for path, handler in probe_handlers(progress.unhealthy, progress.unready, metrics).items():
        app.router.add_get(path, handler)
    async with listening(app, host, port, shutdown_timeout=0.1):
        yield
