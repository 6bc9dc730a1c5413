"""Click records in; packed events, regrouped by visitor, and dead letters out."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import MessageSizeTooLargeError
from aiokafka.structs import OffsetAndMetadata

from streams.clicks.decode import ClickDecoder
from streams.events import EventBatch, Kind
from streams.packing import Source, pack, with_sources
from streams.partitioning import partitions_of, rows_by_partition
from streams.settings import TransportSettings
from streams.texts import texts_of
from streams.transport.cluster import Topic
from streams.transport.outbox import Message, Outbox
from streams.transport.work import Claim, Work

_CUT_LETTER_BYTES = 256 * 1024


@dataclass(eq=False)
class SourceClaim(Claim):
    """Its note is the topic's id, under which the offsets are marked as seen."""

    @property
    def source(self) -> Source:
        return Source(self.partition.topic, self.note, self.partition.partition)

    def rewound(self, end: int) -> None:
        self.note = f"{self.note}+{self.committed}"  # or the new records would pass for repeats
        super().rewound(end)


class Parcels(NamedTuple):
    events: dict[int, list[Message]]  # by partition
    dead_letters: list[Message]


class Intake:
    def __init__(
        self, settings: TransportSettings, decoder: ClickDecoder, outbox: Outbox, events: Topic
    ) -> None:
        self.topics: Sequence[str] = settings.clicks_topic
        self.work_bytes = 4 * settings.fetch_bytes  # it is split again, among the events partitions
        self._settings = settings
        self._decoder = decoder
        self._outbox = outbox
        self._partitions = events.partitions

    async def claim(
        self, partition: TopicPartition, topic: Topic, committed: OffsetAndMetadata | None
    ) -> Claim:
        # An offset with no note was set by an operator. One with another id belongs to a deleted topic.
        if committed is None or not (note := committed.metadata or topic.id).startswith(topic.id):
            return SourceClaim(partition, 0, -1, topic.id)
        return SourceClaim(partition, committed.offset, committed.offset, note)

    def regroup(self, work: Work[SourceClaim]) -> Parcels:
        """Decode the records, and pack their events by the partition of their visitor."""
        records = [record for piece in work.slices for record in piece.records]
        sources = [piece.claim.source for piece in work.slices]
        values, times_ms = [record.value for record in records], [record.timestamp for record in records]
        batch = self._decoder.decode(values, times_ms, time.time_ns() // 1_000_000)
        numbers = batch["record"].to_numpy()
        offsets = np.array([record.offset for record in records], np.int64)[numbers]
        sizes = [len(piece.records) for piece in work.slices]
        source_of_row = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[numbers]
        rows = with_sources(batch, offsets, source_of_row)

        kinds = batch["kind"].to_numpy()
        partitions = partitions_of(texts_of(batch["user_id"]), self._partitions)
        only_counted = kinds >= Kind.IGNORED  # they may have no visitor, and would all go to one partition
        partitions[only_counted] = offsets[only_counted] % self._partitions
        events: dict[int, list[Message]] = {
            partition: [(None, value, []) for value in pack(rows.take(some), sources)]
            for partition, some in rows_by_partition(partitions)
        }
        rejected = np.flatnonzero(kinds == Kind.REJECTED)
        if not len(rejected):
            return Parcels(events, [])
        return Parcels(events, _dead_letters(batch.take(rejected), records))

    async def forward(self, parcels: Parcels) -> None:
        # Dead letters first: once the events are out, the rejects count as dead-lettered.
        if letters := parcels.dead_letters:
            try:
                await self._send_letters(letters)
            except MessageSizeTooLargeError:
                await self._send_letters([_cut(letter) for letter in letters])
        await self._outbox.send(self._settings.events, parcels.events)

    async def _send_letters(self, letters: list[Message]) -> None:
        topic = self._settings.dead_letters_topic
        count = await self._outbox.partitions(topic)
        by_partition = defaultdict(list)
        for letter in letters:
            by_partition[int(dict(letter[2])["partition"]) % count].append(letter)
        await self._outbox.send(topic, by_partition)


def _dead_letters(rejected: EventBatch, records: Sequence[ConsumerRecord]) -> list[Message]:
    """Return one letter for each record with a rejected event, naming the first one's cause."""
    causes = defaultdict(list)
    for row in rejected.select(["record", "index", "event_type", "query"]).to_pylist():
        causes[row["record"]].append(row)
    letters: list[Message] = []
    for number, rows in causes.items():
        record = records[number]
        headers = {"reason": rows[0]["event_type"], "detail": rows[0]["query"]}
        headers |= {"topic": record.topic, "partition": record.partition, "offset": record.offset}
        headers |= {"timestamp": record.timestamp, "indexes": ",".join(str(row["index"]) for row in rows)}
        letters.append(
            (record.key, record.value, [(name, str(text).encode()) for name, text in headers.items()])
        )
    return letters


def _cut(letter: Message) -> Message:
    """Shorten a letter that its topic is too small for. The headers still lead to the whole record."""
    key, value, headers = letter
    if max(len(key or b""), len(value or b"")) <= _CUT_LETTER_BYTES:
        return letter
    return key and key[:_CUT_LETTER_BYTES], value and value[:_CUT_LETTER_BYTES], [*headers, ("cut", b"true")]
