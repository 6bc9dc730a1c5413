"""The end of one partition's archive: where it has got to, and what waits to be written."""

import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
from aiokafka import ConsumerRecord

from nextclick.archive.files import Archive, ArchiveFile, Stream, rows_of, without_erased
from streams.erasure.ledger import Erasures
from streams.repartition.batch import gather
from streams.repartition.codec import HighWaterMarks

log = logging.getLogger("nextclick")


class _Waiting(NamedTuple):
    part: ArchiveFile
    rows: list[pa.Table]
    marks: HighWaterMarks


def _day_of(record: ConsumerRecord) -> date:
    return datetime.fromtimestamp(record.timestamp / 1000, UTC).date()


class PartitionWriter:
    """Blocks. It starts from the files alone, so a crash at any point loses and repeats nothing."""

    def __init__(self, archive: Archive, stream: Stream, parts: Iterable[ArchiveFile], held: range) -> None:
        """`held` are the offsets that Kafka has of the partition."""
        own = [part for part in parts if part.stream._replace(epoch=0) == stream]
        last = max(own, key=lambda part: (part.stream.epoch, part.end), default=None)
        self._archive = archive
        self._stream = last.stream if last else stream
        self._marks = archive.marks(last) if last else {}
        self._waiting: list[_Waiting] = []
        self.written = max(last.end if last else 0, held.start)
        if last and last.end < held.start:
            log.error(
                "LOST: offsets %d to %d of the events topic's partition %d were deleted unarchived",
                *(last.end, held.start - 1, stream.partition),
            )
        elif self.written > held.stop:
            # The marks drop what is read again, and keep what Kafka has taken since under used offsets.
            log.error(
                "Kafka has cut the events topic's partition %d back; reading it again", stream.partition
            )
            self._stream, self.written = self._stream._replace(epoch=self._stream.epoch + 1), held.start
        self._read = self.written
        self.waiting_bytes = 0

    def add(self, records: Sequence[ConsumerRecord], erasures: Erasures) -> None:
        for day, same_day in groupby(records, _day_of):
            values = [(record.offset, record.value) for record in same_day]
            arrivals = gather([(values, self._marks)], erasures)
            part = ArchiveFile(self._stream, self._read, values[-1][0] + 1, day)
            rows: list[pa.Table] = []
            if self._waiting and self._waiting[-1].part.day == day:
                before, rows, _ = self._waiting.pop()
                part = part._replace(first=before.first)
            rows.append(rows_of(arrivals.batch, arrivals.position))
            self.waiting_bytes += rows[-1].get_total_buffer_size()
            self._waiting.append(_Waiting(part, rows, dict(self._marks)))
            self._read = part.end

    def flush(self, erasures: Erasures, oldest_day: date) -> int:
        """Write what waits, and return the number of clicks."""
        clicks = self.waiting_bytes = 0
        while self._waiting:
            part, pieces, marks = self._waiting.pop(0)
            if part.day >= oldest_day:
                rows = without_erased(pa.concat_tables(pieces), part.stream, erasures)
                self._archive.write(part, rows, marks)
                clicks += len(rows)
            self.written = part.end
        return clicks
