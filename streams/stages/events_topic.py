"""Writes packed events to the events topic, and finds out which click topics its records came from."""

from collections.abc import Iterable, Mapping
from contextlib import aclosing

from streams.repartition.codec import ForeignRecordError, pack, unpack
from streams.settings import KafkaSettings
from streams.transport.kafka.batching import Message
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.peek import sample
from streams.transport.kafka.producer import Producer


async def send_events(
    producer: Producer, topic: str, values: Mapping[int, Iterable[bytes]]
) -> dict[int, int]:
    """Deliver each partition's packed records, and return the offset after them.

    A record that is too large for the topic is split.
    """
    return await producer.send(
        topic, {p: [(None, value, []) for value in own] for p, own in values.items()}, _split
    )


def _split(message: Message) -> list[Message]:
    rows, sources, since_ms, clock_ms, _ = unpack(message[1])
    halves = (rows.slice(0, len(rows) // 2), rows.slice(len(rows) // 2)) if len(rows) > 1 else ()
    return [(None, value, []) for half in halves for value in pack(half, sources, since_ms, clock_ms)]


async def source_topics(settings: KafkaSettings, cluster: Cluster, events: str) -> set[str]:
    """Return the topics that a sample of an events topic's records came from."""
    found: set[str] = set()
    async with aclosing(sample(settings, cluster, events)) as records:
        async for record in records:
            try:
                found |= {source.topic for source in unpack(record.value).sources}
            except ForeignRecordError:
                continue
    return found
