"""What a worker and an API server both keep: the model, the live signals, the catalogue and the erasures."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from typing import NamedTuple

from inference.catalog import Catalog, changes_of
from inference.engine import CurrentRecommender
from inference.ranking import Knowledge
from inference.versions import ModelStore
from nextclick.catalog_feed import CatalogFeed
from nextclick.ledger import Ledger, models_copy
from nextclick.output_topics import check_output_topics
from nextclick.settings import Settings
from nextclick.topics import topic_configs
from streams.clicks.decode import ClickDecoder
from streams.identity import Identity
from streams.storage import StorageError
from streams.transport.cluster import Cluster, Topic
from streams.transport.follower import Follower, Handler
from streams.transport.outbox import Outbox
from streams.transport.signal_feed import SignalFeed
from streams.warm_up import warm_up

log = logging.getLogger("nextclick")

_LOOK_FOR_MODEL_EVERY_S = 1.0

Report = Callable[[Exception], Awaitable[None]]


class Parts(NamedTuple):
    cluster: Cluster
    events: Topic
    outbox: Outbox
    decoder: ClickDecoder
    feed: SignalFeed
    follower: Follower
    knowledge: Knowledge
    current: CurrentRecommender
    ledger: Ledger
    catalog_feed: CatalogFeed

    async def _follow_models(self, report: Report) -> None:
        while True:
            await asyncio.sleep(_LOOK_FOR_MODEL_EVERY_S)
            try:
                await asyncio.to_thread(self.current.refresh)
            except Exception as error:
                await report(error)

    @asynccontextmanager
    async def following(self, report: Report) -> AsyncIterator[None]:
        """Keep everything up to date. `report` hears of faults, and waits them out."""
        loops = (
            self.feed.follow,
            self.follower.follow,
            self.ledger.keep,
            self.catalog_feed.follow,
            self._follow_models,
        )
        tasks = [asyncio.create_task(loop(report)) for loop in loops]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()


@asynccontextmanager
async def open_parts(
    settings: Settings, check: Callable[[Topic], None] = lambda _: None
) -> AsyncIterator[Parts]:
    """Create the topics that are missing, and load everything. `check` may refuse the events topic first."""
    async with Cluster.connect(settings) as cluster, AsyncExitStack() as stack:
        check(events := (await cluster.ensure(topic_configs(settings)))[settings.events])
        await check_output_topics(settings, cluster)
        models = ModelStore(settings.models, identity := Identity.of(settings))
        with suppress(StorageError):  # each load checks the owner too
            models.ownership.claim(identity)
        outbox = await stack.enter_async_context(aclosing(Outbox(settings)))
        warm_up(decoder := ClickDecoder(settings))
        feed = SignalFeed(settings, events, outbox)
        knowledge = Knowledge(feed.signals, Catalog(settings.only_listed))
        knowledge.catalog.apply(changes_of([]))
        current = CurrentRecommender(models, settings, knowledge)
        current.refresh()
        if current.recommender.version is None:
            log.warning("no model in %s yet: until then, lists come from the stream alone", settings.models)
        current.recommender.warm_up()

        ledger = Ledger(settings, cluster, knowledge.erasures, [models_copy(settings, identity)])
        await ledger.load()
        await ledger.sync()
        catalog_feed = CatalogFeed(settings, cluster, outbox, knowledge.catalog, feed.thread)
        handlers: dict[str, Handler] = {
            settings.catalog_topic: catalog_feed.apply,
            settings.erasures: ledger.apply,
        }
        follower = Follower(settings, cluster, handlers)
        await stack.enter_async_context(follower.caught_up())
        await stack.enter_async_context(feed.restored(cluster))
        yield Parts(
            cluster, events, outbox, decoder, feed, follower, knowledge, current, ledger, catalog_feed
        )
