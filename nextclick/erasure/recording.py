"""Erasing a visitor, and reading who has been erased."""

import asyncio
import logging
import sys
import time
from contextlib import aclosing, suppress

import uvloop

from nextclick.archive.files import Archive
from nextclick.erasure.follower import Ledger, headers_of, models_copy
from nextclick.erasure.former_names import has_read_clicks
from nextclick.runtime.topics import topic_configs
from nextclick.settings import Settings
from streams.clicks.columns import text_problem
from streams.erasure.ledger import Ends, Erasures, entry_of, order_of, parse_entry
from streams.errors import NextclickError
from streams.events import MAX_ID_BYTES
from streams.jit.strings import texts_of
from streams.repartition.codec import pack
from streams.repartition.partitioner import partitions_of
from streams.storage.files import Storage, StorageError
from streams.storage.ownership import Identity, Ownership
from streams.transport.consumer.work import TRANSIENT_ERRORS, describe_error
from streams.transport.kafka.cluster import Cluster, Topic
from streams.transport.kafka.peek import end_offsets, source_topics
from streams.transport.kafka.producer import Producer
from streams.transport.redis.store import StateStore

log = logging.getLogger("nextclick")

_REDIS_PATIENCE_S = 3


def _check_id(user_id: str) -> None:
    if cause := text_problem(user_id, MAX_ID_BYTES) if user_id.strip() else "is empty":
        raise NextclickError(f"user_id {cause}")


def _keep_copy(settings: Settings, key: bytes, value: bytes) -> None:
    with suppress(NextclickError):  # the store may be read-only or another's; Kafka has the ledger itself
        Ownership(Storage(settings.models, "models")).check(identity := Identity.of(settings))
        models_copy(settings, identity).append(parse_entry(key, value))


async def _click_ends(settings: Settings, cluster: Cluster) -> Ends:
    topics = await cluster.describe(settings.clicks_topic)
    ends: Ends = {f"{name}/{topic.id}": {} for name, topic in topics.items()}
    for (name, partition), end in (await end_offsets(settings, topics)).items():
        ends[f"{name}/{topics[name].id}"][partition] = end
    return ends


async def record_erasure(
    settings: Settings, cluster: Cluster, producer: Producer, events: Topic, user_id: str, signed: bool = True
) -> tuple[bytes, bytes]:
    """Tell the visitor's owner to drop their state, enter them in the ledger, and return the entry.

    Unless `signed` is false, the record names the installation as `settings` describe it.
    """
    _check_id(user_id)
    ends, cutoff_ms = await _click_ends(settings, cluster), time.time_ns() // 1_000_000
    (partition,) = partitions_of(texts_of([user_id]), events.partitions).tolist()
    order = pack(order_of(user_id, cutoff_ms, ends), [])
    ends[f"{settings.events}/{events.id}"] = await producer.send_values(settings.events, {partition: order})
    key, value = entry_of(user_id, cutoff_ms, ends)
    headers = headers_of(Identity.of(settings)) if signed else []
    await producer.send(settings.erasures, {0: [(key, value, headers)]})
    await asyncio.to_thread(_keep_copy, settings, key, value)
    return key, value


async def _forget(settings: Settings, user_id: str) -> None:
    async with Cluster.connect(settings) as cluster, aclosing(Producer(settings)) as producer:
        # Under a wrong name, new topics would take the erasure and no worker would hear of it.
        if not (events := (await cluster.describe([settings.events])).get(settings.events)):
            raise NextclickError(f"Kafka has no topic {settings.events}; use the workers' name and prefix")
        await cluster.ensure(topic_configs(settings, settings.erasures))
        signed = True
        if not await has_read_clicks(settings, cluster, settings.name):  # it may have been given a name alone
            clicks = await source_topics(settings, cluster, settings.events)
            if clicks and clicks.isdisjoint(settings.clicks_topic):
                settings, signed = settings.model_copy(update={"clicks_topic": tuple(clicks)}), False
        await record_erasure(settings, cluster, producer, events, user_id, signed)


def run_forget(settings: Settings, user_id: str) -> None:
    _check_id(user_id)
    store, known = None, False
    with suppress(NextclickError, *TRANSIENT_ERRORS):  # before the erasure, which a worker acts on at once
        known = bool((store := StateStore(settings, _REDIS_PATIENCE_S)).state(user_id))
    uvloop.run(_forget(settings, user_id))
    try:
        (store or StateStore(settings, _REDIS_PATIENCE_S)).delete(user_id)
    except (NextclickError, *TRANSIENT_ERRORS) as error:
        print(f"{describe_error(error)}; a worker removes the state once it runs", file=sys.stderr)
        store = None
    if not store:
        print(f"recorded the erasure of {user_id!r}")
    elif known:
        print(f"erased {user_id!r}")
    else:
        print(f"no state was found for {user_id!r}, so check the id; the erasure is recorded all the same")


async def read_ledger(settings: Settings, cluster: Cluster, erasures: Erasures) -> Erasures:
    """Read the erasures that Kafka has, under this name and former ones."""
    await Ledger(settings, cluster, erasures, []).load()
    return erasures


def read_erasures(settings: Settings, from_archive: bool) -> Erasures:
    """Read the erasures for training: the copies, and Kafka's if its address is known."""

    async def from_kafka() -> None:
        async with Cluster.connect(settings) as cluster:
            await read_ledger(settings, cluster, erasures)

    erasures, named = Erasures(), "kafka" in settings.model_fields_set
    erasures.merge(models_copy(settings, None).read())
    owners = [Ownership(Storage(settings.models, "models")).owner()]
    if from_archive or not named:
        try:
            archive = Archive(settings.archive, settings.name)
            erasures.merge(archive.erasure_copy(None).read())
            owners.append(archive.ownership.owner())
        except StorageError:
            if from_archive:
                raise
    cause = "no Kafka address is set"
    if named or any(owner and owner.kafka == settings.kafka for owner in owners):  # workers use the default
        try:
            uvloop.run(from_kafka())
        except NextclickError as error:
            if named:
                raise NextclickError(
                    f"cannot read the erasures: {error}, or unset it to train with no server"
                ) from error
            cause = str(error)
        else:
            return erasures
    places = f"{settings.models} and {settings.archive}"
    log.warning("%s, so only the %d erasures copied to %s are known", cause, len(erasures), places)
    return erasures
