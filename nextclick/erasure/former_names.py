"""Finding this installation's former names: those with the same prefix and a click topic in common.

Release 0.2.0 recorded neither, so for what it wrote both are inferred.
"""

import asyncio
import logging
from collections.abc import Collection, Iterable
from contextlib import aclosing, suppress

import msgspec
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAuthorizationFailedError

from streams.erasure.ledger import parse_entry
from streams.errors import NextclickError
from streams.settings import TransportSettings
from streams.stages.events_topic import source_topics
from streams.storage.ownership import Identity
from streams.transport.errors import TRANSIENT_ERRORS
from streams.transport.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, Topic, partitions_in
from streams.transport.kafka.group import members
from streams.transport.kafka.peek import UnreadableError, end_offsets, sample, topic_names

log = logging.getLogger("nextclick")

IDENTITY_HEADER = "installation"  # of a ledger record

_RETRY_S = 0.2
_DEFAULT_NAME = "nextclick"
_DEFAULT_TOPICS = ("clicks", "recommendations", "sessions", "dead-letters", "catalog")


def transient_cause(error: Exception) -> Exception | None:
    """Return the transient error that caused a failed topic scan, or None if it has another cause."""
    return error.__cause__ if isinstance(error.__cause__, TRANSIENT_ERRORS) else None


def _is_transient(error: Exception) -> bool:
    return isinstance(transient_cause(error) or error, TRANSIENT_ERRORS)


def _default_prefix(name: str, topics: Collection[str]) -> str | None:
    """Return the prefix for which `name` is the default name, if some topic uses that prefix."""
    prefix = name.removesuffix(_DEFAULT_NAME)
    return prefix if prefix != name and any(prefix + topic in topics for topic in _DEFAULT_TOPICS) else None


async def denied_topics(cluster: Cluster, names: Iterable[str]) -> set[str]:
    """Return those of the topics that an ACL forbids this user to describe."""
    denied = set()
    for name in names:
        try:
            await cluster.describe([name])
        except NextclickError:
            denied.add(name)
    return denied


async def visible_topics(cluster: Cluster, names: Collection[str]) -> dict[str, Topic]:
    """Return those of the topics that exist, and that this user may describe."""
    try:
        return await cluster.describe(names)
    except NextclickError:
        return await cluster.describe(set(names) - await denied_topics(cluster, names))


async def has_read_clicks(settings: TransportSettings, cluster: Cluster, name: str) -> bool:
    """Return whether the consumer group `name` has committed offsets in one of our click topics."""
    partitions = partitions_in(await visible_topics(cluster, settings.clicks_topic))
    async with asyncio.timeout(3 * REQUEST_TIMEOUT_S):
        while True:
            try:
                return bool(partitions and await cluster.committed(name, partitions))
            except (GroupAuthorizationFailedError, TopicAuthorizationFailedError):
                return False
            except KafkaError as error:  # its coordinator may be loading
                if not error.retriable:
                    raise
                await asyncio.sleep(_RETRY_S)


async def _ledger_writers(settings: TransportSettings, cluster: Cluster, name: str) -> set[Identity | None]:
    """Return the installations that signed a sample of a ledger's records, with None for unsigned ones."""
    writers: set[Identity | None] = set()
    async with aclosing(sample(settings, cluster, f"{name}-erasures")) as records:
        async for record in records:
            with suppress(NextclickError, msgspec.DecodeError):  # an unrelated one may be of a newer release
                if header := dict(record.headers).get(IDENTITY_HEADER):
                    writers.add(msgspec.json.decode(header, type=Identity))
                elif parse_entry(record.key, record.value):
                    writers.add(None)
    return writers


def _is_of_another_prefix(writers: set[Identity | None], prefix: str) -> bool:
    return bool(writers) and all(writer and writer.prefix != prefix for writer in writers)


async def event_sources(
    settings: TransportSettings, cluster: Cluster, name: str, topics: Collection[str]
) -> set[str]:
    """Return the click topics that the events topic of `name` was filled from, if it can be read."""
    if f"{name}-events" in topics:
        with suppress(UnreadableError):
            return await source_topics(settings, cluster, f"{name}-events")
    return set()


async def _is_ours(settings: TransportSettings, cluster: Cluster, name: str, topics: Collection[str]) -> bool:
    """Return whether the ledger of the installation `name` has erasures of our visitors."""
    try:
        writers = await _ledger_writers(settings, cluster, name)
    except UnreadableError as error:
        if await has_read_clicks(settings, cluster, name):
            raise NextclickError(f"{error}, which has erasures of our visitors; check its ACLs") from error
        return False
    if not writers or _is_of_another_prefix(writers, settings.prefix):
        return False
    if await has_read_clicks(settings, cluster, name):
        return True
    clicks = {topic for writer in writers if writer for topic in writer.clicks}
    if None in writers or not clicks:
        clicks |= await event_sources(settings, cluster, name, topics)
    if not clicks and name.startswith(settings.prefix):  # no evidence is left, so assume the default topic
        clicks = {f"{settings.prefix}clicks"}
    return not clicks.isdisjoint(settings.clicks_topic)


def candidate_names(settings: TransportSettings, names: Iterable[str], topics: Collection[str]) -> list[str]:
    """Return the names other than ours, leaving out the default names of other prefixes."""
    others = sorted(set(names) - {settings.name})
    return [name for name in others if _default_prefix(name, topics) in (None, settings.prefix)]


def _names_with_ledgers(settings: TransportSettings, topics: Collection[str]) -> list[str]:
    names = (topic.removesuffix("-erasures") for topic in topics if topic.endswith("-erasures"))
    return candidate_names(settings, names, topics)


async def _has_read_ours(
    settings: TransportSettings, cluster: Cluster, name: str, topics: Collection[str]
) -> bool:
    """Return whether the group or the events topic of `name` shows that it read one of our click topics."""
    if await has_read_clicks(settings, cluster, name):
        return True
    return not (await event_sources(settings, cluster, name, topics)).isdisjoint(settings.clicks_topic)


async def _used_ledgers(settings: TransportSettings, cluster: Cluster, names: list[str]) -> list[str]:
    """Return those of the names whose ledger is not empty."""
    ends = await end_offsets(settings, await cluster.describe([f"{name}-erasures" for name in names]))
    return sorted({partition.topic.removesuffix("-erasures") for partition, end in ends.items() if end})


async def former_ledgers(settings: TransportSettings, cluster: Cluster) -> list[str]:
    """Return the erasure topics of former names, among the topics that this Kafka user may see.

    An unavailable topic is an error only if its installation has read our clicks.
    """
    topics = await topic_names(settings)

    async def ours_among(names: list[str]) -> list[str]:
        used = await _used_ledgers(settings, cluster, names)
        checks = await asyncio.gather(*(_is_ours(settings, cluster, name, topics) for name in used))
        return [f"{name}-erasures" for name, ours in zip(used, checks, strict=True) if ours]

    async def ours_if_available(name: str) -> list[str]:
        try:
            return await ours_among([name])
        except (NextclickError, *TRANSIENT_ERRORS) as error:
            if not _is_transient(error) or await _has_read_ours(settings, cluster, name, topics):
                raise
            log.warning("the topic %s-erasures is unavailable; nothing shows it to be ours", name)
            return []

    names = _names_with_ledgers(settings, topics)
    try:
        return await ours_among(names)
    except (NextclickError, *TRANSIENT_ERRORS) as error:
        if not _is_transient(error):
            raise
    # One unavailable topic fails the request for all, so try each on its own.
    return [ledger for found in await asyncio.gather(*map(ours_if_available, names)) for ledger in found]


async def stopped_name_has_read(
    settings: TransportSettings, cluster: Cluster, clicks: Collection[str]
) -> bool:
    """Return whether another name of this prefix read one of `clicks`, and has no running worker now."""
    topics = await topic_names(settings)
    former = settings.model_copy(update={"clicks_topic": tuple(clicks)})
    for name in _names_with_ledgers(settings, topics):
        # A name that cannot be inspected is no evidence.
        with suppress(NextclickError, KafkaError, *TRANSIENT_ERRORS):
            if (
                await _has_read_ours(former, cluster, name, topics)
                and not _is_of_another_prefix(await _ledger_writers(settings, cluster, name), settings.prefix)
                and not await members(settings.model_copy(update={"name": name}))
            ):
                return True
    return False
