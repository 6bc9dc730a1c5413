"""Listening, until told to stop."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import uvloop
from aiohttp import web
from aiohttp.http import HttpProcessingError

from nextclick.api.access import Gate
from nextclick.api.app import make_app
from nextclick.api.settings import DEFAULT_PORT
from nextclick.settings import Settings
from nextclick.storefront import open_storefront
from streams.errors import NextclickError

log = logging.getLogger("nextclick")

_MAX_URL_BYTES = 256 * 1024  # excluded ids travel in the query
_DRAIN_S = 2.0


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with the line at fault, which may hold a token or a visitor's id."""
    fault = record.exc_info[1] if record.exc_info else None
    return not isinstance(fault, HttpProcessingError | web.RequestPayloadError)


@asynccontextmanager
async def serving(settings: Settings) -> AsyncIterator[str]:
    """Open the storefront and answer HTTP on this event loop. Yields the server's URL."""
    gate, port = Gate(settings.host, settings), settings.port or DEFAULT_PORT
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    async with open_storefront(settings) as front, AsyncExitStack() as stack:
        runner = web.AppRunner(
            make_app(front, settings, gate),
            access_log=None,
            shutdown_timeout=_DRAIN_S,
            max_line_size=_MAX_URL_BYTES,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        site = web.TCPSite(runner, settings.host, port, backlog=1024)
        try:
            await site.start()
        except OSError as error:
            raise NextclickError(
                f"cannot listen on {settings.host}:{port} ({error.strerror}); choose another --port"
            ) from None
        yield site.name


async def _serve_until_stopped(settings: Settings) -> None:
    async with serving(settings) as url:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        gc.freeze()  # a full collection would walk all of numba's objects, and stall every request
        gc.set_threshold(20_000)
        log.info("serving on %s", url)
        await stop.wait()


def run_serve(settings: Settings) -> None:
    sys.setswitchinterval(0.001)  # lists are ranked on another thread, which waits this long for the GIL
    uvloop.run(_serve_until_stopped(settings))
