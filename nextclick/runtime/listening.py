"""What the long-running commands share: listening on a port, and running until a signal."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, cast

from aiohttp import web

from nextclick.runtime.connections import Connections, raise_file_limit
from streams.errors import NextclickError
from streams.jit.allocators import release_freed_memory

_EXIT_S = 4.5
_RELEASE_EVERY_S = 3.0


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int, **options: Any) -> AsyncIterator[str]:
    """Serve `app` on this event loop, with aiohttp's `options`. Yields the URL."""
    connections = Connections(raise_file_limit())
    app.middlewares.append(connections.track_request)
    # aiohttp would inflate the whole of a compressed body, even one that is refused.
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, **options)
    await runner.setup()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        http = cast(web.Server, runner.server)
        try:
            server = await asyncio.get_running_loop().create_server(
                lambda: connections.wrap(http()), host, port, backlog=1024
            )
        except OSError as error:
            raise NextclickError(
                f"cannot listen on {host}:{port} ({error.strerror}); choose another --port"
            ) from None
        stack.callback(server.close)
        stack.callback(asyncio.create_task(connections.drop_stalled()).cancel)
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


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
        release_freed_memory()  # allocators otherwise keep each thread's peak memory
    # A thread blocked on a hung server would delay the exit. Exiting at any point is safe.
    deadline = threading.Timer(_EXIT_S, os._exit, [0])
    deadline.daemon = True
    deadline.start()
