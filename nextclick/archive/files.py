"""The archive's files: `NAME/day=2027-01-02/TOPIC-EPOCH-PARTITION-FIRST-END.parquet`.

A file holds every click in a range of offsets of one partition, and its name gives the range. So each click
is read once even if files overlap, after a crash or with a second archiver. Format 1 has the columns of
SCHEMA. Its footer has the high-water marks at the end of the range, from which the archiver resumes.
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
from streams.positions import MAX_ROWS, HighWaterMarks, Source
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
    """A partition's run of growing offsets. The epoch counts the times that Kafka has truncated it."""

    topic_id: str
    epoch: int
    partition: int


class ArchiveFile(NamedTuple):
    stream: Stream
    first: int
    end: int
    day: date  # the UTC day on which its records reached the events topic
    size: int = 0


class _Footer(msgspec.Struct):
    format: int
    marks: msgspec.Raw = msgspec.Raw(b"[]")


def rows_of(batch: EventBatch, seq: np.ndarray) -> pa.Table:
    """Return a batch's clicks in the archive's schema, with nulls for absent values."""
    columns = {name: batch[name] for name in SCHEMA.names[:-1]} | {"seq": seq}
    for name in ("item_id", "event_id", "query"):
        columns[name] = pc.if_else(pc.equal(batch[name], ""), None, batch[name])
    columns["value"] = pc.if_else(pc.is_nan(batch["value"]), None, batch["value"])
    return pa.table(columns).cast(SCHEMA).filter(batch["kind"].to_numpy() < Kind.IGNORED)


def events_of(rows: pa.RecordBatch) -> EventBatch:
    """Convert archived rows back to an event batch."""
    texts = {field.name: rows[field.name].fill_null("") for field in SCHEMA if field.type == pa.string()}
    times_ms, values = rows["timestamp"].cast(pa.int64()), rows["value"].fill_null(float("nan"))
    return make_batch(len(rows), **texts, timestamp=times_ms, value=values)


def without_erased(rows: pa.Table, stream: Stream, erasures: Erasures) -> pa.Table:
    return erasures.filter(rows, Source("", stream.topic_id, stream.partition))


def cover(files: Iterable[ArchiveFile]) -> Iterator[tuple[ArchiveFile, int]]:
    """Yield each file that adds offsets to those before it, with the first offset that it adds."""
    covered: dict[Stream, int] = {}
    for file in sorted(files, key=lambda file: (file.stream, file.first, -file.end)):
        if file.end > (start := max(file.first, covered.get(file.stream, 0))):
            covered[file.stream] = file.end
            yield file, start


class Archive:
    """Blocking access to one installation's folder. Each has its own, so that their events never mix."""

    def __init__(self, location: str, name: str) -> None:
        self.storage = Storage(location, "archive")
        self.name = name
        self.ownership = Ownership(self.storage, name)

    def erasure_copy(self, identity: Identity | None) -> ErasureCopy:
        return ErasureCopy(self.storage, f"{self.name}/.erasures", identity)  # Parquet readers skip dot files

    def folder(self, day: date) -> str:
        return f"{self.name}/day={day}"

    def _path(self, file: ArchiveFile) -> str:
        topic_id, epoch, partition = file.stream
        return (
            f"{self.folder(file.day)}/{topic_id}-{epoch}-{partition}-{file.first:012}-{file.end:012}.parquet"
        )

    def files(self) -> list[ArchiveFile]:
        files = []
        for stored in self.storage.list(self.name):
            if match := _NAME.fullmatch(stored.name.partition("/")[2]):
                epoch, partition, first, end = map(int, match.groups()[2:])
                stream = Stream(match[2], epoch, partition)
                files.append(ArchiveFile(stream, first, end, date.fromisoformat(match[1]), stored.size))
        return files

    def write(self, file: ArchiveFile, rows: pa.Table, high_water_marks: HighWaterMarks) -> None:
        footer = _Footer(ARCHIVE_FORMAT, msgspec.Raw(msgspec.json.encode(list(high_water_marks.items()))))
        rows, out = (
            rows.replace_schema_metadata({_FOOTER: msgspec.json.encode(footer)}),
            pa.BufferOutputStream(),
        )
        pq.write_table(rows, out, compression="zstd", write_page_checksum=True)
        self.storage.write(self._path(file), out.getvalue())

    def delete(self, file: ArchiveFile) -> None:
        self.storage.delete(self._path(file))

    @contextmanager
    def _open(self, file: ArchiveFile, whole: bool = False) -> Iterator[tuple[pq.ParquetFile, _Footer]]:
        name = self._path(file)
        place = f"{self.storage.location}: {name}"
        with self.storage.open(name) as source:
            data = pa.BufferReader(source.read_buffer()) if whole else source
            try:
                parquet = pq.ParquetFile(data, page_checksum_verification=True)
                footer = msgspec.json.decode((parquet.schema_arrow.metadata or {})[_FOOTER], type=_Footer)
                if footer.format > ARCHIVE_FORMAT:
                    raise NextclickError(
                        f"{place} has format {footer.format}, of a newer release; upgrade nextclick"
                    )
                yield parquet, footer
            except (pa.ArrowInvalid, KeyError, msgspec.DecodeError, OSError) as error:
                if isinstance(error, OSError) and not whole:  # in memory, it means a bad page checksum
                    raise
                raise DamagedFileError(f"{place} is damaged ({error}); restore or delete it") from error

    def visitors(self, file: ArchiveFile) -> pa.StringArray:
        with self._open(file, whole=True) as (parquet, _):
            return pc.unique(parquet.read(["user_id"], use_threads=False)["user_id"])

    def read(self, file: ArchiveFile, start: int = 0) -> pa.Table:
        """Return the file's rows from the offset `start` on."""
        with self._open(file, whole=True) as (parquet, _):
            rows = parquet.read(use_threads=False)
        return rows.filter(rows["seq"].to_numpy() >= start * MAX_ROWS) if start > file.first else rows

    def count(self, file: ArchiveFile) -> int:
        with self._open(file) as (parquet, _):
            return int(parquet.metadata.num_rows)

    def high_water_marks(self, file: ArchiveFile) -> HighWaterMarks:
        with self._open(file) as (_, footer):
            return dict(msgspec.json.decode(footer.marks, type=list[tuple[Source, int]]))
