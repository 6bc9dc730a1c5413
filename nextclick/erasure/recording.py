"""Recording an erasure in Kafka, and reading the recorded ones."""

import asyncio
import time
from contextlib import suppress

from nextclick.erasure.follower import Ledger, headers_of, models_copy
from nextclick.settings import Settings
from streams.clicks.columns import text_problem
from streams.erasure.ledger import Ends, Erasures, entry_of, parse_entry
from streams.errors import NextclickError
from streams.events import MAX_ID_BYTES
from streams.jit.strings import texts_of
from streams.partitioner import partitions_of
from streams.repartition.codec import erasure_row, pack
from streams.stages.events_topic import send_events
from streams.storage.files import Storage
from streams.storage.ownership import Identity, Ownership
from streams.transport.kafka.cluster import Cluster, Topic
from streams.transport.kafka.peek import end_offsets
from streams.transport.kafka.producer import Producer


def check_user_id(user_id: str) -> None:
    if cause := text_problem(user_id, MAX_ID_BYTES) if user_id.strip() else "is empty":
        raise NextclickError(f"user_id {cause}")


def _keep_copy(settings: Settings, key: bytes, value: bytes) -> None:
    with suppress(NextclickError):  # the store may be read-only or another's; Kafka has the ledger itself
        Ownership(Storage(settings.models, "models")).check(identity := Identity.of(settings))
        models_copy(settings, identity).append(parse_entry(key, value))


async def _click_ends(settings: Settings, cluster: Cluster) -> Ends:
    topics = await cluster.describe(settings.clicks_topic, if_allowed=settings.posted)
    ends: Ends = {f"{name}/{topic.id}": {} for name, topic in topics.items()}
    for (name, partition), end in (await end_offsets(settings, topics)).items():
        ends[f"{name}/{topics[name].id}"][partition] = end
    return ends


async def record_erasure(
    settings: Settings, cluster: Cluster, producer: Producer, events: Topic, user_id: str, signed: bool = True
) -> tuple[bytes, bytes]:
    """Tell the visitor's worker to drop their state, add them to the ledger, and return the entry.

    If `signed`, a header of the ledger record identifies the installation, from `settings`.
    """
    check_user_id(user_id)
    ends, cutoff_ms = await _click_ends(settings, cluster), time.time_ns() // 1_000_000
    (partition,) = partitions_of(texts_of([user_id]), events.partitions).tolist()
    erasure_records = pack(erasure_row(user_id, cutoff_ms, ends), [])
    ends[f"{settings.events}/{events.id}"] = await send_events(
        producer, settings.events, {partition: erasure_records}
    )
    key, value = entry_of(user_id, cutoff_ms, ends)
    headers = headers_of(Identity.of(settings)) if signed else []
    await producer.send(settings.erasures, {0: [(key, value, headers)]})
    await asyncio.to_thread(_keep_copy, settings, key, value)
    return key, value


async def read_ledger(settings: Settings, cluster: Cluster, erasures: Erasures) -> Erasures:
    """Read the erasures that Kafka has, under this name and former ones."""
    await Ledger(settings, cluster, erasures, []).load()
    return erasures
