"""The components that workers and API servers share: model, live signals, catalogue and erasures."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from typing import NamedTuple

from inference.catalog.index import Catalog, changes_of
from inference.model.store import ModelStore
from inference.ranking.ranker import SharedState
from inference.recommender import CurrentRecommender
from nextclick.erasure.follower import Ledger, models_copy
from nextclick.erasure.former_names import visible_topics
from nextclick.runtime.catalog_feed import CatalogFeed
from nextclick.runtime.output_topics import check_output_topics
from nextclick.runtime.topics import topic_configs
from nextclick.settings import Settings
from streams.clicks.decoder import ClickDecoder
from streams.errors import NextclickError
from streams.stages.signal_feed import SignalFeed
from streams.stages.warm_up import warm_up
from streams.storage.files import StorageError
from streams.storage.ownership import Identity
from streams.transport.kafka.cluster import Cluster, Topic
from streams.transport.kafka.follower import Follower, Handler
from streams.transport.kafka.producer import Producer

log = logging.getLogger("nextclick")

_POLL_MODELS_EVERY_S = 1.0

Report = Callable[[Exception], Awaitable[None]]


class Components(NamedTuple):
    cluster: Cluster
    events: Topic
    click_topics: list[str]  # with the topic of posted events, unless Kafka refuses it
    producer: Producer
    decoder: ClickDecoder
    feed: SignalFeed
    follower: Follower
    shared: SharedState
    current: CurrentRecommender
    ledger: Ledger
    catalog_feed: CatalogFeed

    async def _follow_models(self, report: Report) -> None:
        while True:
            await asyncio.sleep(_POLL_MODELS_EVERY_S)
            try:
                await asyncio.to_thread(self.current.refresh)
            except Exception as error:
                await report(error)

    @asynccontextmanager
    async def following(self, report: Report) -> AsyncIterator[None]:
        """Keep the components up to date in the background. Errors go to `report`, before a retry."""
        loops = (
            self.feed.follow,
            self.follower.follow,
            self.ledger.keep_synced,
            self.catalog_feed.follow,
            self._follow_models,
        )
        tasks = [asyncio.create_task(loop(report)) for loop in loops]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()


async def _ensure_topics(settings: Settings, cluster: Cluster) -> dict[str, Topic]:
    """Create the missing topics. Do without the default one for posted events, if Kafka refuses only that."""
    configs = topic_configs(settings)
    try:
        return await cluster.ensure(configs)
    except NextclickError:
        if not settings.posted_topic and settings.posted not in settings.clicks_topic:
            del configs[settings.posted]
            with suppress(NextclickError):
                topics = await cluster.ensure(configs)
                log.warning("%s", posting_refusal(settings))
                return topics
        raise


def posting_refusal(settings: Settings) -> str:
    return (
        f"events cannot be posted, as Kafka refuses to create or show the topic {settings.posted}; "
        "create it and allow Read and Write on it, or set NEXTCLICK_POSTED_TOPIC, then restart"
    )


@asynccontextmanager
async def open_components(
    settings: Settings, check: Callable[[Topic], None] = lambda _: None
) -> AsyncIterator[Components]:
    """Create missing topics, and load the components. `check` may first refuse the events topic."""
    async with Cluster.connect(settings) as cluster, AsyncExitStack() as stack:
        # Refuse first: `ensure` creates topics and alters their configs, and they may be someone else's.
        models = ModelStore(settings.models, identity := Identity.of(settings))
        owner = None
        with suppress(StorageError):
            owner = models.ownership.check(identity)
        for existing in (await visible_topics(cluster, [settings.events])).values():
            check(existing)
        await check_output_topics(settings, cluster, owner)
        topics = await _ensure_topics(settings, cluster)
        check(events := topics[settings.events])
        click_topics = [name for name in topics if name in (*settings.clicks_topic, settings.posted)]
        with suppress(StorageError):  # each load checks the owner too
            models.ownership.claim(identity)
        producer = await stack.enter_async_context(aclosing(Producer(settings)))
        warm_up(decoder := ClickDecoder(settings, settings))
        feed = SignalFeed(settings, events, producer)
        shared = SharedState(feed.signals, Catalog(settings.only_listed))
        shared.catalog.apply(changes_of([]))
        current = CurrentRecommender(models, settings, shared)
        current.refresh()
        if current.recommender.version is None:
            log.warning("no model in %s yet: until then, lists come from the stream alone", settings.models)
        current.recommender.warm_up()

        ledger = Ledger(settings, cluster, shared.erasures, [models_copy(settings, identity)])
        await ledger.load()
        await ledger.sync()
        catalog_feed = CatalogFeed(settings, cluster, producer, shared.catalog, feed.thread)
        handlers: dict[str, Handler] = {
            settings.catalog_topic: catalog_feed.apply,
            settings.erasures: ledger.apply,
        }
        follower = Follower(settings, cluster, handlers)
        await stack.enter_async_context(follower.caught_up())
        shared.catalog.variants.log_sizes()
        await stack.enter_async_context(feed.restored(cluster))
        yield Components(
            cluster,
            events,
            click_topics,
            producer,
            decoder,
            feed,
            follower,
            shared,
            current,
            ledger,
            catalog_feed,
        )
