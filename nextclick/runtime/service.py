"""Running a background job until told to stop, with probes and metrics if it is given a port."""

import asyncio
from contextlib import AsyncExitStack
from typing import Protocol

import uvloop
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector

from nextclick.runtime.listening import until_stopped
from nextclick.runtime.probes import serving_probes
from streams.settings import ListenSettings
from streams.transport.consumer.progress import Progress


class Service(Protocol):
    progress: Progress
    registry: CollectorRegistry

    async def run(self) -> None:
        """Run until cancelled, which may happen at any point."""


async def _serve(settings: ListenSettings, service: Service) -> None:
    ProcessCollector(registry=service.registry)
    ready = Gauge("nextclick_ready", "1 while /readyz passes", registry=service.registry)
    ready.set_function(lambda: service.progress.unready() is None)
    async with AsyncExitStack() as stack:
        if settings.port:
            probes = serving_probes(settings.host, settings.port, service.progress, service.registry)
            await stack.enter_async_context(probes)
        ends = [asyncio.create_task(until_stopped()), asyncio.create_task(service.run())]
        for end in (await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED))[0]:
            end.result()


def run_service(settings: ListenSettings, service: Service) -> None:
    uvloop.run(_serve(settings, service))
