"""Wiring the agents to their servers, and running them until told to stop."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from typing import Any, NamedTuple

import uvloop

from inference.agent import add_inference, add_signals
from inference.engine import CurrentRecommender
from inference.versions import ModelStore
from nextclick.health import serving_probes
from nextclick.metrics import WorkerMetrics
from nextclick.settings import Settings
from streams.agents import add_behaviour, add_intake
from streams.clicks.decode import ClickDecoder
from streams.settings import milliseconds
from streams.transport.cluster import Cluster
from streams.transport.faust_driver import BatchApp
from streams.transport.intake import Intake
from streams.transport.outbox import Outbox
from streams.transport.owner import Owner, check_layout, state_lifetime
from streams.transport.progress import Progress
from streams.transport.rounds import Rounds
from streams.transport.signal_feed import SignalFeed
from streams.transport.store import Store
from streams.transport.ticker import Ticker
from streams.warm_up import warm_up

log = logging.getLogger("nextclick")

_STOP_S, _EXIT_S = 4.0, 4.5


def topic_configs(settings: Settings) -> dict[str, dict[str, object]]:
    """Return the topics that a worker needs, each with the config it is created with."""
    return {
        **{topic: {} for topic in settings.clicks_topic},
        # Kept as long as state lives, so that Redis can be rebuilt from it.
        settings.events: {
            "retention.ms": str(milliseconds(state_lifetime(settings))),
            "retention.bytes": "-1",
        },
        settings.signals: {"partitions": 1, "retention.ms": 7 * 86_400_000, "retention.bytes": 10 * 2**30},
        # By size alone, so that the newest stays however long the workers are away.
        settings.snapshots: {
            "partitions": 2,
            "retention.ms": -1,
            "retention.bytes": 2**29,
            "segment.bytes": 2**27,
        },
        settings.recommendations_topic: {},
        settings.sessions_topic: {},
        settings.dead_letters_topic: {"max.message.bytes": str(64 * 1024 * 1024)},
    }


class Worker(NamedTuple):
    store: Store
    progress: Progress
    metrics: WorkerMetrics
    ends: list[asyncio.Future[Any]]  # the worker has stopped once one of them is done

    async def sleep(self, seconds: float | None) -> None:
        """Let the worker run, and raise the fault that ends it meanwhile."""
        ended, _ = await asyncio.wait(self.ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for end in ended:
            end.result()


@asynccontextmanager
async def working(settings: Settings) -> AsyncIterator[Worker]:
    """Run the agents on this event loop."""
    store = Store(settings)
    async with Cluster.connect(settings) as cluster, AsyncExitStack() as stack:
        events = (await cluster.ensure(topic_configs(settings)))[settings.events]
        check_layout(settings, events, store.layout())
        decoder = ClickDecoder(settings)
        warm_up(decoder)
        outbox = await stack.enter_async_context(aclosing(Outbox(settings)))
        feed = SignalFeed(settings, events, outbox)
        current = CurrentRecommender(ModelStore(settings.models), settings, feed.signals)
        current.refresh()
        if current.recommender.version is None:
            log.warning("no model in %s yet: until then, lists come from the stream alone", settings.models)
            current.recommender.warm_up()

        await stack.enter_async_context(feed.restored(cluster))
        intake, owner = (
            Intake(settings, decoder, store, outbox, events),
            Owner(settings, settings, store, outbox),
        )
        rounds = Rounds(settings.name, cluster, [owner, intake])
        app = BatchApp(settings, rounds)
        add_intake(app, intake)
        changes = add_behaviour(app, owner, Ticker(settings, owner, rounds, store, outbox))
        add_inference(app, changes, owner, current, feed)
        add_signals(app, owner, feed, settings.snapshot_every)
        try:
            metrics = WorkerMetrics(rounds.progress, lambda: feed.touches)
            yield Worker(store, rounds.progress, metrics, [asyncio.create_task(app.run()), rounds.failure])
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stop(), _STOP_S)


async def _work_until_stopped(settings: Settings) -> None:
    async with working(settings) as worker, AsyncExitStack() as stack:
        if settings.port:
            await stack.enter_async_context(
                serving_probes(settings.host, settings.port, worker.progress, worker.metrics)
            )
        gc.freeze()  # a full collection would walk all of numba's objects, and stall a batch
        gc.set_threshold(100_000)
        stop = asyncio.Event()

        def begin_stopping() -> None:
            # A thread that waits for a hung server would hold the exit up. Ending at any point is safe.
            deadline = threading.Timer(_EXIT_S, os._exit, [0])
            deadline.daemon = True
            deadline.start()
            stop.set()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, begin_stopping)
        worker.ends.append(asyncio.create_task(stop.wait()))
        await worker.sleep(None)


def run_worker(settings: Settings) -> None:
    sys.setswitchinterval(0.001)  # a batch passes between threads, and each waits this long for the GIL
    uvloop.run(_work_until_stopped(settings))
