"""Refusing output topics that another program or installation writes to, judging by their records."""

from collections.abc import Callable, Collection
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from aiokafka import ConsumerRecord

from nextclick.erasure.former_names import event_sources, stopped_name_has_read, visible_topics
from streams.errors import NextclickError
from streams.settings import TransportSettings
from streams.stages.dead_letters import DeadLetter
from streams.storage.ownership import Identity
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.peek import UnreadableError, sample


class _Source(msgspec.Struct):
    topic: str


class _List(msgspec.Struct):
    user_id: str
    seq: int
    source: _Source
    items: msgspec.Raw


class _Summary(msgspec.Struct):
    user_id: str
    id: str
    revision: int
    replaces: list[str]


def _decoded(record: ConsumerRecord, shape: type) -> Any:
    try:
        return msgspec.json.decode(record.value, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


# Each returns a record's source topic, "" if it names none, or None if nextclick did not write it.
def _origin_of_list(record: ConsumerRecord) -> str | None:
    return found.source.topic if (found := _decoded(record, _List)) else None


def _origin_of_summary(record: ConsumerRecord) -> str | None:
    return "" if _decoded(record, _Summary) else None


def _origin_of_dead_letter(record: ConsumerRecord) -> str | None:
    return "" if DeadLetter.read(record) else None


async def _check(
    settings: TransportSettings,
    cluster: Cluster,
    setting: str,
    origin_of: Callable[[ConsumerRecord], str | None],
    existing: Collection[str],
    former_clicks: Collection[str],
) -> None:
    topic, origins = getattr(settings, setting), set()
    ours = {"", *settings.clicks_topic, settings.posted, *former_clicks, settings.dead_letters_topic}
    async with aclosing(sample(settings, cluster, topic)) as records:
        async for record in records:
            if record.value is not None:  # a tombstone does not show who wrote it
                if (origin := origin_of(record)) in ours:
                    return
                origins.add(origin)
    others = sorted(origin for origin in origins if origin)
    if not origins or (others and origins & await event_sources(settings, cluster, settings.name, existing)):
        return  # it is empty, or this name has read other click topics before
    if others and await stopped_name_has_read(settings, cluster, others):
        return
    whose = f"the output of an installation that reads {others[0]}" if others else "another program's records"
    raise NextclickError(
        f"the topic {topic} holds {whose}, and visitors' histories must not go there; "
        f"set NEXTCLICK_PREFIX, or another NEXTCLICK_{setting.upper()}"
    )


async def check_output_topics(
    settings: TransportSettings, cluster: Cluster, owner: Identity | None = None
) -> None:
    """Refuse an output topic whose sampled records include none from this installation.

    Lists made from its former click topics count as its own. `owner` is that of the model store.
    """
    former_clicks = owner.clicks if owner and owner.prefix == settings.prefix else ()
    checks = {"recommendations_topic": _origin_of_list, "sessions_topic": _origin_of_summary}
    if settings.dead_letters_topic == f"{settings.prefix}dead-letters":  # one set by name may be shared
        checks["dead_letters_topic"] = _origin_of_dead_letter
    existing = await visible_topics(cluster, [settings.events, *(getattr(settings, name) for name in checks)])
    for setting, origin_of in checks.items():
        if getattr(settings, setting) in existing:
            with suppress(UnreadableError):
                await _check(settings, cluster, setting, origin_of, existing, former_clicks)
