"""Describes and creates topics, reads a group's offsets, and gives every Kafka client its options."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.structs import OffsetAndMetadata

from streams.errors import NextclickError
from streams.settings import KafkaSettings
from streams.transport.kafka import topic_losses, topic_setup
from streams.transport.kafka.aiokafka_patches import patch_aiokafka
from streams.transport.kafka.security import diagnose, security_options
from streams.transport.kafka.topic_ids import TopicIdsRequest

log = logging.getLogger("nextclick")

REQUEST_TIMEOUT_S = 10

patch_aiokafka()  # here, since every client takes its options from this module


class Topic(NamedTuple):
    """A topic's id and partition count. As text, `ID/COUNT`, it is stored under the name `layout`."""

    id: str
    partitions: int

    def __str__(self) -> str:
        return f"{self.id}/{self.partitions}"

    @classmethod
    def parse(cls, text: str) -> "Topic":
        id_, _, partitions = text.partition("/")
        return cls(id_, int(partitions))


def partitions_in(topics: Mapping[str, Topic]) -> list[TopicPartition]:
    return [TopicPartition(name, n) for name, topic in topics.items() for n in range(topic.partitions)]


def client_options(settings: KafkaSettings) -> dict[str, Any]:
    """Return the connection options that every Kafka client is given."""
    return {
        "bootstrap_servers": list(settings.kafka),
        "client_id": "nextclick",
        "request_timeout_ms": REQUEST_TIMEOUT_S * 1000,
        **security_options(settings),
    }


async def stop_quietly(stop: Awaitable[None]) -> None:
    """Wait briefly for a part of aiokafka to stop, and ignore how it ends.

    With Kafka down, it may hang or raise anything, even CancelledError.
    """
    stopping = asyncio.gather(stop, return_exceptions=True)
    await asyncio.wait([stopping], timeout=0.5)
    if stopping.cancel():
        stopping.add_done_callback(lambda done: done.cancelled() or done.exception())


@asynccontextmanager
async def consuming(consumer: AIOKafkaConsumer, partitions: list[TopicPartition]) -> AsyncIterator[None]:
    """Start a consumer, assign it the partitions, and stop it on leaving."""
    try:
        await consumer.start()
        if partitions:
            consumer.assign(partitions)
        yield
    finally:
        # aiokafka's fetcher swallows the cancel of `stop` while it takes up a new assignment.
        await asyncio.sleep(0.01)
        await stop_quietly(consumer.stop())


class Cluster:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._client = AIOKafkaClient(**client_options(settings))
        self._admin = AIOKafkaAdminClient(**client_options(settings))
        self._specs: dict[str, topic_setup.TopicSpec] = {}  # of the topics that were ensured
        self._ids: dict[str, str] = {}  # their ids when their configs were last checked

    @classmethod
    @asynccontextmanager
    async def connect(cls, settings: KafkaSettings) -> AsyncIterator["Cluster"]:
        cluster = cls(settings)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(cluster._client.close)
            stack.push_async_callback(cluster._admin.close)
            servers = ",".join(settings.kafka)
            try:
                await cluster._client.bootstrap()
                await cluster._admin.start()
                await cluster.describe([])
            except (errors.KafkaError, OSError, ValueError) as error:
                cause = await diagnose(settings, cluster._addresses())
                raise NextclickError(
                    cause or f"no Kafka answers at {servers}; check NEXTCLICK_KAFKA"
                ) from error
            except NotImplementedError as error:
                raise NextclickError(
                    f"Kafka at {servers} has no topic ids; 2.8 or later is needed"
                ) from error
            yield cluster

    def _addresses(self) -> list[tuple[str, int]]:
        """Return the brokers' advertised addresses, or else the bootstrap servers."""
        with suppress(ValueError):  # a port that is no number
            advertised = [(broker.host, broker.port) for broker in self._client.cluster.brokers()]
            return advertised or [(host, port) for host, port, _ in self._client.hosts]
        return []

    async def _look_up(self, names: Iterable[str]) -> tuple[dict[str, Topic], list[str]]:
        """Return the topics that exist, and the names that an ACL forbids us to describe."""
        response = await self._client.send(self._client.get_random_node(), TopicIdsRequest(list(names)))
        topics, denied = {}, []
        for code, name, id_high, id_low, _, partitions, *_ in response.topics:
            if (error := errors.for_code(code)) is errors.TopicAuthorizationFailedError:
                denied.append(name)
            elif not code:
                topics[name] = Topic(f"{id_high % 2**64:016x}{id_low % 2**64:016x}", len(partitions))
            elif error not in (errors.UnknownTopicOrPartitionError, errors.InvalidTopicError):
                raise error(f"the topic {name} cannot be described")
        return topics, denied

    async def describe(self, names: Iterable[str], if_allowed: str | None = None) -> dict[str, Topic]:
        """Return those of the topics that exist. `if_allowed` is one more, which an ACL may hide."""
        needed = list(names)
        topics, denied = await self._look_up(dict.fromkeys([*needed, if_allowed]) if if_allowed else needed)
        if denied := [name for name in denied if name in needed]:
            raise NextclickError(f"Kafka denies access to the topic {', '.join(denied)}; check its ACLs")
        return topics

    async def ensure(self, configs: Mapping[str, Mapping[str, object]]) -> dict[str, Topic]:
        """Create the topics that are missing, each by its config (with `partitions`), and describe all."""
        specs = [topic_setup.TopicSpec.of(*topic, self._settings.partitions) for topic in configs.items()]
        topics = await self._ensure(specs, replaced=False)
        self._specs |= {spec.name: spec for spec in specs}
        return topics

    async def restore(self) -> None:
        """Re-create the ensured topics that were deleted, and check those that someone else re-created."""
        topics, denied = await self._look_up(self._specs)
        same = {name for name, topic in topics.items() if topic.id == self._ids.get(name)}
        if specs := [spec for name, spec in self._specs.items() if name not in same and name not in denied]:
            before = dict(self._ids)
            for name, topic in (await self._ensure(specs, replaced=True)).items():
                if topic.id != before.get(name):  # a broker that lags may only have missed it
                    log.warning("the topic %s was deleted, and starts empty", name)

    async def _ensure(self, specs: Sequence[topic_setup.TopicSpec], *, replaced: bool) -> dict[str, Topic]:
        names = [spec.name for spec in specs]
        topics, denied = await self._look_up(names)
        causes = dict.fromkeys(denied, "no ACL lets this user see it")
        if missing := [spec for spec in specs if spec.name not in topics and spec.name not in denied]:
            broker = self._client.get_random_node()
            causes |= await topic_setup.create(self._admin, broker, missing, self._settings.replicas)
        if causes:
            raise NextclickError(
                "Kafka refuses to create or show these topics; create them, or check the user's ACLs:"
                + "".join(f"\n  {spec} ({causes[spec.name]})" for spec in specs if spec.name in causes)
            )
        async with asyncio.timeout(REQUEST_TIMEOUT_S):
            while len(topics := await self.describe(names)) < len(names):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        # The missing ones too: another client may have created one first.
        await topic_losses.prevent_losses(self._admin, specs, replaced=replaced)
        self._ids |= {name: topic.id for name, topic in topics.items()}
        return topics

    async def keeps_tombstones(self, topic: str) -> bool:
        """Return whether an ensured topic is known to keep tombstones as long as its spec says."""
        return await topic_losses.keeps_tombstones(self._admin, self._specs[topic])

    async def committed(
        self, group: str, partitions: Iterable[TopicPartition]
    ) -> dict[TopicPartition, OffsetAndMetadata]:
        """Return the group's offsets, for those partitions that have one.

        aiokafka's own call drops the response's error, so a coordinator that is loading seems to have none.
        """
        wanted = defaultdict(list)
        for topic, number in partitions:
            wanted[topic].append(number)
        coordinator = await self._admin.find_coordinator(group)
        response = await self._client.send(coordinator, OffsetFetchRequest(group, list(wanted.items())))
        rows = [(topic, *row) for topic, own in response.topics for row in own]
        if code := response.error_code or next((code for *_, code in rows if code), 0):
            raise errors.for_code(code)(f"the offsets of the group {group} cannot be read")
        return {
            TopicPartition(topic, number): OffsetAndMetadata(offset, metadata)
            for topic, number, offset, metadata, _ in rows
            if offset >= 0
        }
