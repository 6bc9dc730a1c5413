"""Going through the dead letters, and re-sending those that the present mapping reads.

They go straight to the events topic: the click topic is the user's own, and a record's other events went on
long ago. Their source is the dead-letter topic, so the workers' marks drop one that is re-sent twice. Those
marks pass over letters that still fail, so these are written again at the topic's end, with a higher attempt.
"""

import time
import zlib
from collections.abc import AsyncIterator, Iterable

import numpy as np
from aiokafka import TopicPartition

from streams.clicks.decoder import ClickDecoder
from streams.erasure.ledger import Erasures
from streams.events import EventBatch, Kind
from streams.repartition.codec import Source, packed_by_visitor
from streams.settings import TransportSettings
from streams.stages.dead_letters import DeadLetter, dead_letters_for, send_dead_letters
from streams.transport.kafka.cluster import Cluster, Topic
from streams.transport.kafka.producer import Producer
from streams.transport.kafka.scan import Scanner

Letters = dict[int, DeadLetter]  # by offset in the dead-letter topic


def resend_group(settings: TransportSettings) -> str:
    return f"{settings.name}-resend"


def _record_of(letter: DeadLetter) -> tuple[object, ...]:
    start = (letter.value or b"")[:1024]  # a re-created topic gives the same position to another record
    return letter.topic, letter.partition, letter.offset, letter.timestamp, zlib.crc32(start)


class DeadLetterQueue:
    def __init__(
        self, settings: TransportSettings, cluster: Cluster, scanner: Scanner, decoder: ClickDecoder
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._scanner = scanner
        self._decoder = decoder

    async def _read(self, partition: TopicPartition, start: int) -> AsyncIterator[Letters]:
        async for records in self._scanner.read(partition, start):
            yield {record.offset: letter for record in records if (letter := DeadLetter.read(record))}

    async def waiting(self) -> AsyncIterator[tuple[TopicPartition, Letters]]:
        """Yield the letters not yet re-sent: one for each record, however often a worker wrote it."""
        done = await self._cluster.committed(resend_group(self._settings), self._scanner.spans)
        latest: dict[object, tuple[int, int, TopicPartition]] = {}
        for partition in self._scanner.spans:
            async for letters in self._read(partition, 0):
                for offset, letter in letters.items():
                    if letter.attempt > latest.get(record := _record_of(letter), (-1,))[0]:
                        latest[record] = letter.attempt, offset, partition
        for partition in self._scanner.spans:
            async for letters in self._read(partition, done[partition].offset if partition in done else 0):
                own = {
                    at: one for at, one in letters.items() if latest[_record_of(one)][1:] == (at, partition)
                }
                if own:
                    yield partition, own

    def decode(self, letters: Iterable[DeadLetter]) -> EventBatch:
        """Return what the present mapping makes of the events that the letters are for."""
        letters = list(letters)
        values, times_ms = [letter.value for letter in letters], [letter.timestamp for letter in letters]
        batch = self._decoder.decode(values, times_ms, time.time_ns() // 1_000_000)
        wanted = [set(letter.indexes.split(",")) - {""} for letter in letters]
        places = zip(batch["record"].to_pylist(), batch["index"].to_pylist(), strict=True)
        return batch.filter(
            np.array([not wanted[number] or str(index) in wanted[number] for number, index in places])
        )

    async def resend(self, producer: Producer, events: Topic, erasures: Erasures) -> tuple[int, int]:
        """Return how many events went on, and how many letters remain."""
        resent = remaining = 0
        async for partition, letters in self.waiting():
            again = [letter._replace(attempt=letter.attempt + 1) for letter in letters.values()]
            origins = [(Source(letter.topic, "", letter.partition), letter.offset) for letter in again]
            times_ms = [letter.timestamp for letter in again]
            batch = erasures.ignore_early(self.decode(again), times_ms, origins.__getitem__)
            readable = batch.filter(batch["kind"].to_numpy() != Kind.REJECTED)
            offsets, source = (
                np.array(list(letters), np.int64),
                Source(partition.topic, self._scanner.topic.id, partition.partition),
            )
            packed = packed_by_visitor(
                readable, offsets, np.zeros(len(offsets), np.int32), [source], events.partitions
            )
            failing = dead_letters_for(batch, again.__getitem__)
            # Events first: a new letter supersedes the old, and is only for the events that still fail.
            await producer.send_values(self._settings.events, packed)
            await send_dead_letters(producer, partition.topic, failing)
            await self._scanner.consumer.commit({partition: max(letters) + 1})
            resent, remaining = resent + len(readable), remaining + len(failing)
        return resent, remaining
