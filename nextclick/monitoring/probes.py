"""A process's probes and metrics over HTTP."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.registry import Collector

from nextclick.runtime.listening import listening
from streams.transport.consumer.progress import Progress


def exposition(*collectors: Collector) -> web.Response:
    body = b"".join(generate_latest(collector) for collector in collectors)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


def _probe(trouble: Callable[[], str | None]) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def answer(_: web.Request) -> web.Response:
        cause = trouble()
        return web.json_response({"ok": cause is None, "cause": cause}, status=503 if cause else 200)

    return answer


@asynccontextmanager
async def serving_probes(host: str, port: int, progress: Progress, metrics: Collector) -> AsyncIterator[None]:
    async def scrape(_: web.Request) -> web.Response:
        return exposition(metrics)

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape)])
    app.add_routes(
        [web.get("/healthz", _probe(progress.unhealthy)), web.get("/readyz", _probe(progress.unready))]
    )
    async with listening(app, host, port, shutdown_timeout=0.1):
        yield
