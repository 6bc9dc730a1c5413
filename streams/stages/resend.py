"""Reads the dead-letter topic, and re-sends the events that the current mapping accepts.

They go straight to the events topic, because the click topic is the user's, and the record's other events
were forwarded long ago. Their source is the dead-letter topic, so the high-water marks drop an event that is
re-sent twice. The marks also move past dead letters that still fail, so those are written again at the end of
the topic, with a higher `attempt`.
"""

import time
import zlib
from collections.abc import AsyncIterator, Callable, Iterable

import numpy as np
from aiokafka import TopicPartition

from streams.clicks.decoder import ClickDecoder
from streams.erasure.ledger import Erasures
from streams.events import EventBatch, Kind
from streams.positions import SourcePartition
from streams.repartition.codec import packed_by_visitor
from streams.settings import TransportSettings
from streams.stages.dead_letters import DeadLetter, dead_letters_for, send_dead_letters
from streams.stages.events_topic import send_events
from streams.transport.kafka.cluster import Cluster, Topic
from streams.transport.kafka.producer import Producer
from streams.transport.kafka.scan import Scanner

DeadLetters = dict[int, DeadLetter]  # by offset in the dead-letter topic


def resend_group(settings: TransportSettings) -> str:
    return f"{settings.name}-resend"


def _original_record(dead_letter: DeadLetter) -> tuple[object, ...]:
    """Return a key that identifies the click record that a dead letter is about."""
    start = (dead_letter.value or b"")[:1024]  # a re-created topic gives the same position to another record
    return (
        dead_letter.topic,
        dead_letter.partition,
        dead_letter.offset,
        dead_letter.timestamp,
        zlib.crc32(start),
    )


class DeadLetterQueue:
    def __init__(
        self, settings: TransportSettings, cluster: Cluster, scanner: Scanner, decoder: ClickDecoder
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._scanner = scanner
        self._decoder = decoder

    async def _read(self, partition: TopicPartition, start: int) -> AsyncIterator[DeadLetters]:
        async for records in self._scanner.read(partition, start):
            yield {
                record.offset: dead_letter for record in records if (dead_letter := DeadLetter.read(record))
            }

    async def waiting(self) -> AsyncIterator[tuple[TopicPartition, DeadLetters]]:
        """Yield the dead letters not yet re-sent: one for each record, however often a worker wrote it."""
        done = await self._cluster.committed(resend_group(self._settings), self._scanner.spans)
        latest: dict[object, tuple[int, int, TopicPartition]] = {}
        for partition in self._scanner.spans:
            async for dead_letters in self._read(partition, 0):
                for offset, dead_letter in dead_letters.items():
                    if dead_letter.attempt > latest.get(record := _original_record(dead_letter), (-1,))[0]:
                        latest[record] = dead_letter.attempt, offset, partition
        for partition in self._scanner.spans:
            async for dead_letters in self._read(
                partition, done[partition].offset if partition in done else 0
            ):
                own = {
                    at: one
                    for at, one in dead_letters.items()
                    if latest[_original_record(one)][1:] == (at, partition)
                }
                if own:
                    yield partition, own

    def decode(self, dead_letters: Iterable[DeadLetter]) -> EventBatch:
        """Decode the rejected events of the dead letters with the current mapping."""
        dead_letters = list(dead_letters)
        values, times_ms = (
            [dead_letter.value for dead_letter in dead_letters],
            [dead_letter.timestamp for dead_letter in dead_letters],
        )
        batch = self._decoder.decode(values, times_ms, time.time_ns() // 1_000_000)
        wanted = [set(dead_letter.indexes.split(",")) - {""} for dead_letter in dead_letters]
        places = zip(batch["record"].to_pylist(), batch["index"].to_pylist(), strict=True)
        return batch.filter(
            np.array([not wanted[number] or str(index) in wanted[number] for number, index in places])
        )

    async def resend(
        self,
        producer: Producer,
        events: Topic,
        erasures: Erasures,
        to_products: Callable[[EventBatch], EventBatch],
    ) -> tuple[int, int]:
        """Re-send what now decodes. Return the number of events sent, and of dead letters that remain."""
        resent = remaining = 0
        async for partition, dead_letters in self.waiting():
            retries = [
                dead_letter._replace(attempt=dead_letter.attempt + 1) for dead_letter in dead_letters.values()
            ]
            origins = [
                (SourcePartition(dead_letter.topic, "", dead_letter.partition), dead_letter.offset)
                for dead_letter in retries
            ]
            times_ms = [dead_letter.timestamp for dead_letter in retries]
            batch = erasures.ignore_early(to_products(self.decode(retries)), times_ms, origins.__getitem__)
            readable = batch.filter(batch["kind"].to_numpy() != Kind.REJECTED)
            offsets, source = (
                np.array(list(dead_letters), np.int64),
                SourcePartition(partition.topic, self._scanner.topic.id, partition.partition),
            )
            packed = packed_by_visitor(
                readable, offsets, np.zeros(len(offsets), np.int32), [source], events.partitions
            )
            failing = dead_letters_for(batch, retries.__getitem__)
            # Events first: a new dead letter replaces the old, and lists only the events that still fail.
            await send_events(producer, self._settings.events, packed)
            await send_dead_letters(producer, partition.topic, failing)
            await self._scanner.consumer.commit({partition: max(dead_letters) + 1})
            resent, remaining = resent + len(readable), remaining + len(failing)
        return resent, remaining
