"""What the long-running commands share: listening on a port, and running until a signal."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from streams.allocators import release_freed_memory
from streams.errors import NextclickError

_EXIT_S = 4.5
_RELEASE_EVERY_S = 3.0


@asynccontextmanager
async def listening(runner: web.AppRunner, host: str, port: int) -> AsyncIterator[str]:
    """Answer HTTP on this event loop. Yields the URL."""
    await runner.setup()
    try:
        site = web.TCPSite(runner, host, port, backlog=1024)
        try:
            await site.start()
        except OSError as error:
            raise NextclickError(
                f"cannot listen on {host}:{port} ({error.strerror}); choose another --port"
            ) from None
        yield site.name
    finally:
        await runner.cleanup()


async def until_stopped() -> None:
    """Tune a process that has started up for low latency, and wait for SIGINT or SIGTERM."""
    gc.freeze()  # a full collection would walk all of numba's objects, and stall a batch
    gc.set_threshold(50_000)
    sys.setswitchinterval(0.001)  # a batch passes between threads, and each waits this long for the GIL
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    while not stop.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), _RELEASE_EVERY_S)
        release_freed_memory()  # allocators keep, for each thread, what its largest batch took
    # A thread that waits for a hung server would hold the exit up. Ending at any point is safe.
    deadline = threading.Timer(_EXIT_S, os._exit, [0])
    deadline.daemon = True
    deadline.start()
