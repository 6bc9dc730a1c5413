"""Assembling a worker: the Faust agents, their stages, and their Kafka and Redis clients."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from inference.agent import add_inference, add_snapshots
from nextclick.monitoring.metrics import WorkerMetrics
from nextclick.monitoring.poller import Poller
from nextclick.runtime.wiring import open_components
from nextclick.settings import Settings
from streams.stages.agents import add_behaviour, add_intake
from streams.stages.delivery import Delivery
from streams.stages.intake import Intake
from streams.stages.session_closer import SessionCloser
from streams.stages.visitor_state import VisitorStateStage, check_layout
from streams.state.checks import check_rights
from streams.state.store import StateStore
from streams.transport.consumer.faust_driver import BatchApp
from streams.transport.consumer.progress import Progress
from streams.transport.consumer.read_loop import ReadLoop
from streams.transport.kafka.group import LagGauge
from streams.transport.one_thread import OneThread

_STOP_S = 4.0
_CHECK_EVICTION_EVERY_S = 1.0


class Worker(NamedTuple):
    store: StateStore
    progress: Progress
    metrics: WorkerMetrics
    poller: Poller
    ends: list[asyncio.Future[Any]]  # the worker has stopped once one of them is done

    async def sleep(self, seconds: float | None) -> None:
        """Wait for `seconds` or until the worker stops, and raise the error that stopped it, if any."""
        ended, _ = await asyncio.wait(self.ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for end in ended:
            end.result()


def add_eviction_check(app: BatchApp, store: StateStore) -> None:
    async def check_eviction() -> None:
        """Stop the worker if an operator or a failover has changed Redis's eviction policy."""
        try:
            await asyncio.to_thread(store.check_eviction)
        except Exception as error:
            await app.read_loop.report(error)

    app.timer(_CHECK_EVICTION_EVERY_S)(check_eviction)


@asynccontextmanager
async def working(settings: Settings) -> AsyncIterator[Worker]:
    """Run a worker on this event loop for the length of the `async with` block."""
    store = StateStore(settings)
    check_rights(settings)
    store.check_eviction()
    async with open_components(
        settings, lambda events: check_layout(settings, events, store.layout())
    ) as components:
        producer, feed, erasures = components.producer, components.feed, components.shared.erasures
        # Intake, behaviour and commits all need the GIL, so separate threads would only contend for it.
        thread = OneThread("stream")
        visitor_state = VisitorStateStage(
            settings, settings, store, erasures, thread, lambda: read_loop.progress.caught_up
        )
        intake = Intake(
            settings,
            components.click_topics,
            components.decoder,
            store,
            producer,
            components.events,
            erasures,
            visitor_state.clock,
            components.shared.catalog.variants.to_products,
        )
        read_loop: ReadLoop = ReadLoop(settings.name, components.cluster, [visitor_state, intake])
        app = BatchApp(settings, read_loop)
        add_intake(app, intake, thread)
        changes = add_behaviour(
            app, visitor_state, SessionCloser(settings, visitor_state, read_loop, store, producer)
        )
        add_inference(app, changes, visitor_state, components.current, feed, Delivery(settings, producer))
        add_snapshots(app, visitor_state, feed, settings.snapshot_every)
        add_eviction_check(app, store)
        poller = Poller(LagGauge(settings, components.cluster), store)
        metrics = WorkerMetrics(components, read_loop, store, poller)
        async with components.following(read_loop.report):
            try:
                ends = [asyncio.create_task(app.run()), read_loop.failure]
                yield Worker(store, read_loop.progress, metrics, poller, ends)
            finally:
                with suppress(TimeoutError):
                    await asyncio.wait_for(app.stop(), _STOP_S)
