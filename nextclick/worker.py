"""Wiring the agents to their servers, and running them until told to stop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, NamedTuple

import uvloop

from inference.agent import add_inference, add_snapshots
from nextclick.health import serving_probes
from nextclick.listening import until_stopped
from nextclick.metrics import WorkerMetrics
from nextclick.sampler import Sampler
from nextclick.settings import Settings
from nextclick.wiring import open_parts
from streams.agents import add_behaviour, add_intake
from streams.transport.delivery import Delivery
from streams.transport.faust_driver import BatchApp
from streams.transport.group import LagGauge
from streams.transport.intake import Intake
from streams.transport.one_thread import OneThread
from streams.transport.owner import Owner, check_layout
from streams.transport.progress import Progress
from streams.transport.redis_checks import check_rights
from streams.transport.rounds import Rounds
from streams.transport.store import Store
from streams.transport.ticker import Ticker

_STOP_S = 4.0
_CHECK_EVICTION_EVERY_S = 1.0


class Worker(NamedTuple):
    store: Store
    progress: Progress
    metrics: WorkerMetrics
    sampler: Sampler
    ends: list[asyncio.Future[Any]]  # the worker has stopped once one of them is done

    async def sleep(self, seconds: float | None) -> None:
        """Let the worker run, and raise the fault that ends it meanwhile."""
        ended, _ = await asyncio.wait(self.ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for end in ended:
            end.result()


def add_eviction_check(app: BatchApp, store: Store) -> None:
    async def check_eviction() -> None:
        """Stop the worker if the policy has changed, by an operator's hand or through a failover."""
        try:
            await asyncio.to_thread(store.check_eviction)
        except Exception as error:
            await app.rounds.report(error)

    app.timer(_CHECK_EVICTION_EVERY_S)(check_eviction)


@asynccontextmanager
async def working(settings: Settings) -> AsyncIterator[Worker]:
    """Run the agents on this event loop."""
    store = Store(settings)
    check_rights(settings)
    store.check_eviction()
    async with open_parts(settings, lambda events: check_layout(settings, events, store.layout())) as parts:
        outbox, feed, erasures = parts.outbox, parts.feed, parts.knowledge.erasures
        intake = Intake(settings, parts.decoder, store, outbox, parts.events, erasures)
        # Intake, behaviour and commits need the GIL. On threads of their own they would only pass it around.
        thread = OneThread("stream")
        owner = Owner(settings, settings, store, erasures, thread, lambda: rounds.progress.caught_up)
        rounds: Rounds = Rounds(settings.name, parts.cluster, [owner, intake])
        app = BatchApp(settings, rounds)
        add_intake(app, intake, thread)
        changes = add_behaviour(app, owner, Ticker(settings, owner, rounds, store, outbox))
        add_inference(app, changes, owner, parts.current, feed, Delivery(settings, outbox))
        add_snapshots(app, owner, feed, settings.snapshot_every)
        add_eviction_check(app, store)
        sampler = Sampler(LagGauge(settings, parts.cluster), store)
        metrics = WorkerMetrics(parts, rounds, store, sampler)
        async with parts.following(rounds.report):
            try:
                ends = [asyncio.create_task(app.run()), rounds.failure]
                yield Worker(store, rounds.progress, metrics, sampler, ends)
            finally:
                with suppress(TimeoutError):
                    await asyncio.wait_for(app.stop(), _STOP_S)


async def _work_until_stopped(settings: Settings) -> None:
    async with working(settings) as worker, AsyncExitStack() as stack:
        if settings.port:
            await stack.enter_async_context(worker.sampler.running())
            await stack.enter_async_context(
                serving_probes(settings.host, settings.port, worker.progress, worker.metrics)
            )
        worker.ends.append(asyncio.create_task(until_stopped()))
        await worker.sleep(None)


def run_worker(settings: Settings) -> None:
    uvloop.run(_work_until_stopped(settings))
