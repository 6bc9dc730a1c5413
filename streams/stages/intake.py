"""The intake stage: decodes click records, and writes their events to the events topic by visitor."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from streams.clicks.decoder import ClickDecoder
from streams.erasure.ledger import Erasures
from streams.events import EventBatch
from streams.positions import SourcePartition
from streams.repartition.codec import packed_by_visitor
from streams.settings import TransportSettings
from streams.stages.dead_letters import DeadLetter, dead_letters_for, send_dead_letters
from streams.stages.events_topic import send_events
from streams.state.store import StateStore
from streams.transport.consumer.work import Claim, Work
from streams.transport.kafka.cluster import Topic
from streams.transport.kafka.producer import Producer
from streams.visitors.clock import StreamClock


@dataclass(eq=False)
class SourceClaim(Claim):
    """A claim on a click partition. Its `metadata` is the topic id, which keys its high-water mark."""

    @property
    def source(self) -> SourcePartition:
        return SourcePartition(self.partition.topic, self.metadata, self.partition.partition)

    def rewound(self, end: int) -> None:
        self.metadata = f"{self.metadata}+{self.committed}"  # or new records would be dropped as repeats
        super().rewound(end)


class IntakeOutput(NamedTuple):
    events: dict[int, list[bytes]]  # by partition
    dead_letters: list[DeadLetter]


class Intake:
    """Reads the click topics. It may send an event twice; the next stage drops the repeat."""

    def __init__(
        self,
        settings: TransportSettings,
        topics: Sequence[str],
        decoder: ClickDecoder,
        store: StateStore,
        producer: Producer,
        events: Topic,
        erasures: Erasures,
        clock: StreamClock,
        to_products: Callable[[EventBatch], EventBatch],
    ) -> None:
        self.topics = topics
        self.work_bytes = 4 * settings.fetch_bytes  # it is split again, among the events partitions
        self._settings = settings
        self._decoder = decoder
        self._store = store
        self._erasures = erasures
        self._clock = clock
        self._to_products = to_products  # replaces a variant's id by its product's
        self._producer = producer
        self._partitions = events.partitions

    async def claim(
        self, partition: TopicPartition, topic: Topic, committed: OffsetAndMetadata | None
    ) -> Claim:
        """Resume at the group's offset, or at 0 if it has none for this topic id."""
        # An offset with no metadata was set by an operator. One with another id is of a deleted topic.
        if committed is None or not (metadata := committed.metadata or topic.id).startswith(topic.id):
            source = SourcePartition(partition.topic, topic.id, partition.partition)
            return SourceClaim(
                partition, 0, -1, topic.id, await asyncio.to_thread(self._store.read_until, source)
            )
        return SourceClaim(partition, committed.offset, committed.offset, metadata, -1)

    def may_block(self, work: Work[SourceClaim]) -> bool:
        """Return whether `regroup` may have to wait for the schema registry."""
        return self._decoder.schemas.may_block(r.value for piece in work.slices for r in piece.records)

    def regroup(self, work: Work[SourceClaim]) -> IntakeOutput:
        """Decode the records, and pack their events by the partition of their visitor."""
        records = [record for piece in work.slices for record in piece.records]
        sources = [piece.claim.source for piece in work.slices]
        values, times_ms = [record.value for record in records], [record.timestamp for record in records]
        batch = self._to_products(self._decoder.decode(values, times_ms, time.time_ns() // 1_000_000))
        offsets = np.array([record.offset for record in records], np.int64)
        sizes = [len(piece.records) for piece in work.slices]
        source_of_record = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        batch = self._erasures.ignore_early(
            batch, times_ms, lambda number: (sources[source_of_record[number]], records[number].offset)
        )
        events = packed_by_visitor(
            batch,
            offsets,
            source_of_record,
            sources,
            self._partitions,
            max(min(times_ms), 0),
            self._clock.settled_ms,
        )
        return IntakeOutput(events, dead_letters_for(batch, lambda number: DeadLetter.of(records[number])))

    async def forward(self, output: IntakeOutput) -> None:
        # Dead letters first: once the events are out, the rejects count as dead-lettered.
        await send_dead_letters(self._producer, self._settings.dead_letters_topic, output.dead_letters)
        await send_events(self._producer, self._settings.events, output.events)
