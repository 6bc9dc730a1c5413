"""Buffering one partition's records, and writing them to the archive."""

import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
from aiokafka import ConsumerRecord

from nextclick.archive.files import Archive, ArchiveFile, Stream, rows_of, without_erased
from streams.erasure.ledger import Erasures
from streams.positions import HighWaterMarks
from streams.repartition.batch import gather

log = logging.getLogger("nextclick")


class _Buffered(NamedTuple):
    file: ArchiveFile
    rows: list[pa.Table]
    high_water_marks: HighWaterMarks


def _day_of(record: ConsumerRecord) -> date:
    return datetime.fromtimestamp(record.timestamp / 1000, UTC).date()


class PartitionWriter:
    """A blocking writer. It resumes from the files alone, so a crash neither loses nor repeats a click."""

    def __init__(self, archive: Archive, stream: Stream, files: Iterable[ArchiveFile], held: range) -> None:
        """`held` is the range of offsets that Kafka still has of the partition."""
        own = [file for file in files if file.stream._replace(epoch=0) == stream]
        last = max(own, key=lambda file: (file.stream.epoch, file.end), default=None)
        self._archive = archive
        self._stream = last.stream if last else stream
        self._high_water_marks = archive.high_water_marks(last) if last else {}
        self._buffered: list[_Buffered] = []
        self.written = max(last.end if last else 0, held.start)
        if last and last.end < held.start:
            log.error(
                "LOST: offsets %d to %d of the events topic's partition %d were deleted unarchived",
                *(last.end, held.start - 1, stream.partition),
            )
        elif self.written > held.stop:
            # The high-water marks drop re-read events, and keep new ones that reuse old offsets.
            log.error(
                "Kafka has cut the events topic's partition %d back; reading it again", stream.partition
            )
            self._stream, self.written = self._stream._replace(epoch=self._stream.epoch + 1), held.start
        self._read = self.written
        self.buffered_bytes = 0

    def add(self, records: Sequence[ConsumerRecord], erasures: Erasures) -> None:
        for day, same_day in groupby(records, _day_of):
            values = [(record.offset, record.value) for record in same_day]
            arrivals = gather([(values, self._high_water_marks)], erasures, keep_noted=True)
            file = ArchiveFile(self._stream, self._read, values[-1][0] + 1, day)
            rows: list[pa.Table] = []
            if self._buffered and self._buffered[-1].file.day == day:
                before, rows, _ = self._buffered.pop()
                file = file._replace(first=before.first)
            rows.append(rows_of(arrivals.batch, arrivals.position))
            self.buffered_bytes += rows[-1].get_total_buffer_size()
            self._buffered.append(_Buffered(file, rows, dict(self._high_water_marks)))
            self._read = file.end

    def flush(self, erasures: Erasures, oldest_day: date) -> int:
        """Write the buffered rows, except those from before `oldest_day`, and return how many."""
        clicks = self.buffered_bytes = 0
        while self._buffered:
            file, pieces, high_water_marks = self._buffered.pop(0)
            if file.day >= oldest_day:
                rows = without_erased(pa.concat_tables(pieces), file.stream, erasures)
                self._archive.write(file, rows, high_water_marks)
                clicks += len(rows)
            self.written = file.end
        return clicks
