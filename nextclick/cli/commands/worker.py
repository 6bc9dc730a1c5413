"""`nextclick worker`: turn clicks into lists until stopped."""

import asyncio
from contextlib import AsyncExitStack

import uvloop

from nextclick.runtime.listening import until_stopped
from nextclick.runtime.probes import serving_probes
from nextclick.runtime.worker import working
from nextclick.settings import Settings


async def _work_until_stopped(settings: Settings) -> None:
    async with working(settings) as worker, AsyncExitStack() as stack:
        if settings.port:
            await stack.enter_async_context(worker.poller.running())
            await stack.enter_async_context(
                serving_probes(settings.host, settings.port, worker.progress, worker.metrics)
            )
        worker.ends.append(asyncio.create_task(until_stopped()))
        await worker.sleep(None)


def run_worker(settings: Settings) -> None:
    uvloop.run(_work_until_stopped(settings))
