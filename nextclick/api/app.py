"""The aiohttp application: authorised routes, probes, and a middleware that turns errors into JSON."""

import logging
from time import perf_counter

from aiohttp import web
from aiohttp.typedefs import Middleware
from aiokafka.errors import MessageSizeTooLargeError

from nextclick.api.access import Access, Authoriser
from nextclick.api.backend import Backend, UnavailableError
from nextclick.api.metrics import RequestMetrics
from nextclick.api.openapi import openapi_document
from nextclick.api.parsing import read_query
from nextclick.api.responses import Handler, RequestError, answer
from nextclick.api.routes import ROUTES, Route
from nextclick.runtime.probes import probe_handlers
from nextclick.settings import Settings
from streams.errors import NextclickError

log = logging.getLogger("nextclick")


def _http_error(request: web.Request, error: Exception) -> RequestError:
    """Map an exception to its HTTP error. An unexpected one is logged, and becomes a 500."""
    match error:
        case RequestError():
            return error
        case UnavailableError():
            return RequestError(503, str(error), {"Retry-After": "1"})
        case MessageSizeTooLargeError():
            return RequestError(413, error.args[0])
        case NextclickError():
            return RequestError(400, str(error))
        case web.HTTPMethodNotAllowed():
            allowed = error.headers["Allow"]
            return RequestError(405, f"this route's methods are {allowed}", {"Allow": allowed})
        case web.HTTPNotFound() if request.match_info.http_exception:
            return RequestError(404, "no such route; /openapi.json lists them")
        case web.HTTPError():
            return RequestError(error.status, error.text or error.reason)
    log.error("%s %s failed", request.method, request.rel_url.raw_path, exc_info=error)
    return RequestError(500, "the server failed; its log has the cause")


def _answering(metrics: RequestMetrics) -> Middleware:
    @web.middleware
    async def answer_and_count(request: web.Request, handler: Handler) -> web.StreamResponse:
        started = perf_counter()
        try:
            response = await handler(request)
        except web.HTTPRedirection:
            raise
        except Exception as error:
            response = _http_error(request, error).response()
        metrics.record(request.match_info.route.resource, response.status, perf_counter() - started)
        return response

    return answer_and_count


def _route_handler(route: Route, backend: Backend, authoriser: Authoriser) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        authoriser.admit(request, route.access)
        return answer(await route.handle(backend, request, read_query(request, route.query)), route.status)

    return handle


def _always_passes() -> None:
    """Lists need neither Kafka nor Redis, and a probe that checked them would fail every replica at once."""


def make_app(backend: Backend, settings: Settings, authoriser: Authoriser) -> web.Application:
    metrics = RequestMetrics(lambda: backend.degraded_lists, backend.behind)
    document = openapi_document(ROUTES)

    async def openapi(_: web.Request) -> web.Response:
        return answer(document)

    app = web.Application(middlewares=[_answering(metrics)], client_max_size=settings.max_body_bytes)
    for route in ROUTES:
        app.router.add_route(route.method, route.path, _route_handler(route, backend, authoriser))
    probes = probe_handlers(_always_passes, _always_passes, backend.metrics, metrics)
    for path, handler in (probes | {"/openapi.json": openapi}).items():
        app.router.add_get(path, authoriser.guard(handler, Access.OPEN))
    return app
