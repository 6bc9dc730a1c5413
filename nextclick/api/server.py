"""Starting the HTTP API on a port."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from nextclick.api.access import Authoriser
from nextclick.api.app import make_app
from nextclick.api.backend import Backend, open_backend
from nextclick.api.responses import Handler
from nextclick.runtime.listening import listening
from nextclick.setting_groups import DEFAULT_PORT
from nextclick.settings import Settings

_MAX_URL_BYTES = 256 * 1024  # excluded ids travel in the query
_DRAIN_S = 2.0

# Adds routes to the application. Its last argument puts a handler behind the admin token.
AddRoutes = Callable[[web.Application, Backend, Settings, Callable[[Handler], Handler]], None]


def _is_server_error(record: logging.LogRecord) -> bool:
    """Filter out aiohttp's logs of malformed requests: they quote lines that may hold a token or an id."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


@asynccontextmanager
async def serving(settings: Settings, add_routes: AddRoutes) -> AsyncIterator[str]:
    """Open the backend and serve HTTP on this event loop. Yields the server's URL."""
    authoriser, port = Authoriser(settings.host, settings), settings.port or DEFAULT_PORT
    logging.getLogger("aiohttp.server").addFilter(_is_server_error)
    async with open_backend(settings) as backend:
        app = make_app(backend, settings, authoriser)
        add_routes(app, backend, settings, authoriser.guard)
        async with listening(
            app, settings.host, port, shutdown_timeout=_DRAIN_S, max_line_size=_MAX_URL_BYTES
        ) as url:
            yield url
