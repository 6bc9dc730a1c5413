"""The archive's files: `NAME/day=2027-01-02/TOPIC-EPOCH-PARTITION-FIRST-END.parquet`.

A file holds every click of a range of offsets of one partition, and its name says which. So files may
overlap, as a crash or a second archiver makes them, and each click is still read once. Format 1 has the
columns of SCHEMA, and in its footer the marks as of its end, from which the archiver goes on.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streams.erasure.file_copy import ErasureCopy
from streams.erasure.ledger import Erasures
from streams.errors import NextclickError
from streams.events import EventBatch, Kind, make_batch
from streams.repartition.codec import MAX_ROWS, HighWaterMarks, Source
from streams.storage.files import Storage
from streams.storage.ownership import Identity, Ownership

ARCHIVE_FORMAT = 1
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("user_id", "item_id", "event_type")),
        ("timestamp", pa.timestamp("ms", "UTC")),
        *((name, pa.string()) for name in ("event_id", "query")),
        ("value", pa.float32()),
        ("seq", pa.int64()),
    ]
)
_NAME = re.compile(r"day=(\d{4}-\d\d-\d\d)/([0-9a-f]+)-(\d+)-(\d+)-(\d+)-(\d+)\.parquet")
_FOOTER = b"nextclick"


class DamagedFileError(NextclickError):
    pass


class Stream(NamedTuple):
    """Offsets that only grow. The epoch counts the times that Kafka has cut the partition back."""

    topic_id: str
    epoch: int
    partition: int


class ArchiveFile(NamedTuple):
    stream: Stream
    first: int
    end: int
    day: date  # in UTC, on which the events topic got its records
    size: int = 0


class _Footer(msgspec.Struct):
    format: int
    marks: msgspec.Raw = msgspec.Raw(b"[]")


def rows_of(batch: EventBatch, seq: np.ndarray) -> pa.Table:
    """Return a batch's clicks in the archive's columns, where what is absent is null."""
    columns = {name: batch[name] for name in SCHEMA.names[:-1]} | {"seq": seq}
    for name in ("item_id", "event_id", "query"):
        columns[name] = pc.if_else(pc.equal(batch[name], ""), None, batch[name])
    columns["value"] = pc.if_else(pc.is_nan(batch["value"]), None, batch["value"])
    return pa.table(columns).cast(SCHEMA).filter(batch["kind"].to_numpy() < Kind.IGNORED)


def events_of(rows: pa.RecordBatch) -> EventBatch:
    """Undo `rows_of`."""
    texts = {field.name: rows[field.name].fill_null("") for field in SCHEMA if field.type == pa.string()}
    times_ms, values = rows["timestamp"].cast(pa.int64()), rows["value"].fill_null(float("nan"))
    return make_batch(len(rows), **texts, timestamp=times_ms, value=values)


def without_erased(rows: pa.Table, stream: Stream, erasures: Erasures) -> pa.Table:
    return erasures.filter(rows, Source("", stream.topic_id, stream.partition))


def cover(parts: Iterable[ArchiveFile]) -> Iterator[tuple[ArchiveFile, int]]:
    """Yield the parts that hold something which those before them do not, each with the offset it is at."""
    covered: dict[Stream, int] = {}
    for part in sorted(parts, key=lambda part: (part.stream, part.first, -part.end)):
        if part.end > (start := max(part.first, covered.get(part.stream, 0))):
            covered[part.stream] = part.end
            yield part, start


class Archive:
    """Blocks. Each installation has a folder of its own, so that their events never mix."""

    def __init__(self, location: str, name: str) -> None:
        self.storage = Storage(location, "archive")
        self.name = name
        self.ownership = Ownership(self.storage, name)

    def erasure_copy(self, identity: Identity | None) -> ErasureCopy:
        return ErasureCopy(self.storage, f"{self.name}/.erasures", identity)  # readers of Parquet skip dots

    def folder(self, day: date) -> str:
        return f"{self.name}/day={day}"

    def _file(self, part: ArchiveFile) -> str:
        topic_id, epoch, partition = part.stream
        return (
            f"{self.folder(part.day)}/{topic_id}-{epoch}-{partition}-{part.first:012}-{part.end:012}.parquet"
        )

    def parts(self) -> list[ArchiveFile]:
        parts = []
        for file in self.storage.list(self.name):
            if match := _NAME.fullmatch(file.name.partition("/")[2]):
                epoch, partition, first, end = map(int, match.groups()[2:])
                stream = Stream(match[2], epoch, partition)
                parts.append(ArchiveFile(stream, first, end, date.fromisoformat(match[1]), file.size))
        return parts

    def write(self, part: ArchiveFile, rows: pa.Table, marks: HighWaterMarks) -> None:
        footer = _Footer(ARCHIVE_FORMAT, msgspec.Raw(msgspec.json.encode(list(marks.items()))))
        rows, out = (
            rows.replace_schema_metadata({_FOOTER: msgspec.json.encode(footer)}),
            pa.BufferOutputStream(),
        )
        pq.write_table(rows, out, compression="zstd", write_page_checksum=True)
        self.storage.write(self._file(part), out.getvalue())

    def delete(self, part: ArchiveFile) -> None:
        self.storage.delete(self._file(part))

    @contextmanager
    def _open(self, part: ArchiveFile, whole: bool = False) -> Iterator[tuple[pq.ParquetFile, _Footer]]:
        name = self._file(part)
        place = f"{self.storage.location}: {name}"
        with self.storage.open(name) as source:
            data = pa.BufferReader(source.read_buffer()) if whole else source
            try:
                file = pq.ParquetFile(data, page_checksum_verification=True)
                footer = msgspec.json.decode((file.schema_arrow.metadata or {})[_FOOTER], type=_Footer)
                if footer.format > ARCHIVE_FORMAT:
                    raise NextclickError(
                        f"{place} has format {footer.format}, of a newer release; upgrade nextclick"
                    )
                yield file, footer
            except (pa.ArrowInvalid, KeyError, msgspec.DecodeError, OSError) as error:
                if isinstance(error, OSError) and not whole:  # from memory, it is a wrong page checksum
                    raise
                raise DamagedFileError(f"{place} is damaged ({error}); restore or delete it") from error

    def visitors(self, part: ArchiveFile) -> pa.StringArray:
        with self._open(part, whole=True) as (file, _):
            return pc.unique(file.read(["user_id"], use_threads=False)["user_id"])

    def read(self, part: ArchiveFile, start: int = 0) -> pa.Table:
        """Return the part's rows from the offset `start` on."""
        with self._open(part, whole=True) as (file, _):
            rows = file.read(use_threads=False)
        return rows.filter(rows["seq"].to_numpy() >= start * MAX_ROWS) if start > part.first else rows

    def count(self, part: ArchiveFile) -> int:
        with self._open(part) as (file, _):
            return int(file.metadata.num_rows)

    def marks(self, part: ArchiveFile) -> HighWaterMarks:
        with self._open(part) as (_, footer):
            return dict(msgspec.json.decode(footer.marks, type=list[tuple[Source, int]]))
