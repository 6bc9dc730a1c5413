"""The archive's files: `NAME/day=2027-01-02/TOPIC-EPOCH-PARTITION-FIRST-END.parquet`.

A file holds every click and noted event in a range of offsets of one partition, and its name gives the range.
So each is read once even if files overlap, after a crash or with a second archiver. Format 2 has the columns
of SCHEMA, and format 1 those up to `seq`. The footer has the high-water marks at the end of the range, from
which the archiver resumes.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streams.erasure.file_copy import ErasureCopy
from streams.erasure.ledger import Erasures
from streams.errors import NextclickError
from streams.events import ANONYMOUS, BLANKS, DETAILS, EventBatch, Kind, is_event, make_batch
from streams.positions import MAX_ROWS, HighWaterMarks, SourcePartition
from streams.roles import EventRoles, Role
from streams.storage.files import Storage
from streams.storage.ownership import Identity, Ownership

ARCHIVE_FORMAT = 2
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("user_id", "item_id", "event_type")),
        ("timestamp", pa.timestamp("ms", "UTC")),
        *((name, pa.string()) for name in ("event_id", "query")),
        ("value", pa.float32()),
        ("seq", pa.int64()),
        ("noted", pa.bool_()),
        *DETAILS,
    ]
)
_OPTIONAL = [SCHEMA.field(name) for name in ("item_id", "event_id", "query", "value", *DETAILS.names)]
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
    noted: int = 0  # how many of the rows


def _in_schema(columns: dict[str, Any], size: int) -> pa.Table:
    """Build a table of SCHEMA. A column that is not given is null, or false for `noted`."""
    columns = {"noted": np.zeros(size, np.bool_)} | columns
    arrays = [
        columns[field.name] if field.name in columns else pa.nulls(size, field.type) for field in SCHEMA
    ]
    return pa.table(arrays, SCHEMA.names).cast(SCHEMA)


def rows_of(batch: EventBatch, seq: np.ndarray) -> pa.Table:
    """Return a batch's clicks and noted events in the archive's schema, with nulls for absent values."""
    kinds = batch["kind"].to_numpy()
    columns = dict(zip(batch.column_names, batch.columns, strict=True))
    for field in _OPTIONAL:
        if (column := columns.get(field.name)) is not None:
            is_number = pa.types.is_floating(field.type)
            absent = pc.is_nan(column) if is_number else pc.equal(column, BLANKS.get(field.type, 0))
            columns[field.name] = pc.if_else(absent, None, column)
    rows = _in_schema(columns | {"seq": seq, "noted": kinds == Kind.NOTED}, len(batch))
    return rows.filter(is_event(kinds))


def clicks_of(rows: pa.Table, roles: EventRoles) -> pa.Table:
    """Leave out the noted events, and those that would be noted or ignored if they came now."""
    types = pc.unique(rows["event_type"])
    unused = types.filter(roles.of_each(types.to_pylist()) >= Role.IMPRESSION)
    return rows.filter(pc.invert(pc.or_(rows["noted"], pc.is_in(rows["event_type"], unused))))


def events_of(rows: pa.RecordBatch) -> EventBatch:
    """Convert archived clicks back to an event batch. It has details only if a quantity is negative."""
    has_returns = pc.any(pc.less(rows["quantity"], 0)).as_py()
    optional = {
        field.name: rows[field.name].fill_null(BLANKS.get(field.type, 0))
        for field in _OPTIONAL
        if has_returns or field.name not in DETAILS.names
    }
    texts = {name: rows[name] for name in ("user_id", "event_type")}
    return make_batch(len(rows), **texts, **optional, timestamp=rows["timestamp"].cast(pa.int64()))


def without_erased(rows: pa.Table, stream: Stream, erasures: Erasures) -> pa.Table:
    """Drop erased visitors' rows, and clear an erased anonymous id in the rows of an account."""
    rows = erasures.filter(rows, SourcePartition("", stream.topic_id, stream.partition))
    ids = rows["anonymous_id"]
    if not len(erasures) or ids.null_count == len(rows):
        return rows
    linked = {"user_id": _as_visitors(ids), "timestamp": rows["timestamp"], "row": np.arange(len(rows))}
    kept = np.zeros(len(rows), np.bool_)
    kept[erasures.filter(pa.table(linked).filter(ids.is_valid()))["row"].to_numpy()] = True
    at = SCHEMA.get_field_index("anonymous_id")
    return rows.set_column(at, SCHEMA.field(at), pc.if_else(kept, ids, None))


def _as_visitors(anonymous_ids: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_replace_slice(anonymous_ids, 0, 0, ANONYMOUS)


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
        marks = msgspec.Raw(msgspec.json.encode(list(high_water_marks.items())))
        footer = _Footer(ARCHIVE_FORMAT, marks, pc.sum(rows["noted"], min_count=0).as_py())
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
        """Return everyone whom the file names, also by the anonymous id in an account's row."""
        with self._open(file, whole=True) as (parquet, footer):
            names = ["user_id", "anonymous_id"] if footer.format > 1 else ["user_id"]
            users, *anonymous = parquet.read(names, use_threads=False).columns
        linked = [chunk for ids in anonymous for chunk in _as_visitors(ids.drop_null()).chunks]
        return pc.unique(pa.chunked_array([*users.chunks, *linked], pa.string()))

    def read(self, file: ArchiveFile, start: int = 0) -> pa.Table:
        """Return the file's rows from the offset `start` on."""
        with self._open(file, whole=True) as (parquet, _):
            stored = parquet.read(use_threads=False)
        rows = _in_schema(dict(zip(stored.column_names, stored.columns, strict=True)), len(stored))
        return rows.filter(rows["seq"].to_numpy() >= start * MAX_ROWS) if start > file.first else rows

    def count(self, file: ArchiveFile) -> int:
        """Return the number of clicks in the file."""
        with self._open(file) as (parquet, footer):
            return int(parquet.metadata.num_rows) - footer.noted

    def high_water_marks(self, file: ArchiveFile) -> HighWaterMarks:
        with self._open(file) as (_, footer):
            return dict(msgspec.json.decode(footer.marks, type=list[tuple[SourcePartition, int]]))
