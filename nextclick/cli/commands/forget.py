"""`nextclick forget`: erase a visitor."""

import sys
from contextlib import aclosing, suppress

import uvloop

from nextclick.erasure.former_names import denied_topics, event_sources, has_read_clicks
from nextclick.erasure.recording import check_user_id, record_erasure
from nextclick.runtime.topics import topic_configs
from nextclick.settings import Settings
from streams.errors import NextclickError
from streams.state.store import StateStore
from streams.transport.errors import TRANSIENT_ERRORS, describe_error
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.producer import Producer

_REDIS_TIMEOUT_S = 3


async def _forget(settings: Settings, user_id: str) -> None:
    async with Cluster.connect(settings) as cluster, aclosing(Producer(settings)) as producer:
        # Under a wrong name, the erasure would go to new topics that no worker reads.
        if not (events := (await cluster.describe([settings.events])).get(settings.events)):
            raise NextclickError(f"Kafka has no topic {settings.events}; use the workers' name and prefix")
        await cluster.ensure(topic_configs(settings, settings.erasures))
        # A name alone does not tell the prefix, and a wrong one would disown the ledger after a rename.
        signed = "prefix" in settings.model_fields_set or "name" not in settings.model_fields_set
        if not await has_read_clicks(settings, cluster, settings.name):  # perhaps only --name was given
            clicks = await event_sources(settings, cluster, settings.name, [settings.events]) - {
                settings.posted
            }
            if clicks and clicks.isdisjoint(settings.clicks_topic):
                settings, signed = settings.model_copy(update={"clicks_topic": tuple(clicks)}), False
        if denied := await denied_topics(cluster, settings.clicks_topic):
            print(
                f"Kafka denies access to the topic {', '.join(sorted(denied))}; "
                "if the workers read it, its clicks are erased by their times alone",
                file=sys.stderr,
            )
            allowed = tuple(topic for topic in settings.clicks_topic if topic not in denied)
            settings, signed = settings.model_copy(update={"clicks_topic": allowed}), False
        await record_erasure(settings, cluster, producer, events, user_id, signed)


def run_forget(settings: Settings, user_id: str) -> None:
    check_user_id(user_id)
    store, known = None, False
    with suppress(NextclickError, *TRANSIENT_ERRORS):  # look first: a worker deletes the state at once
        known = bool((store := StateStore(settings, _REDIS_TIMEOUT_S)).state(user_id))
    uvloop.run(_forget(settings, user_id))
    try:
        (store or StateStore(settings, _REDIS_TIMEOUT_S)).delete(user_id)
    except (NextclickError, *TRANSIENT_ERRORS) as error:
        print(f"{describe_error(error)}; a worker removes the state once it runs", file=sys.stderr)
        store = None
    if not store:
        print(f"recorded the erasure of {user_id!r}")
    elif known:
        print(f"erased {user_id!r}")
    else:
        print(f"no state was found for {user_id!r}, so check the id; the erasure is recorded all the same")
