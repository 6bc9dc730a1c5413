"""`nextclick serve`: serve the HTTP API and the console until stopped."""

import logging

import uvloop

from nextclick.api.server import serving
from nextclick.console import add_console
from nextclick.runtime.listening import until_stopped
from nextclick.settings import Settings

log = logging.getLogger("nextclick")


async def _serve_until_stopped(settings: Settings) -> None:
    async with serving(settings, add_console) as url:
        log.info("serving on %s", url)
        await until_stopped()


def run_serve(settings: Settings) -> None:
    uvloop.run(_serve_until_stopped(settings))
