"""Records of the events topic: each packs many events for one partition, with the source of each.

Format 2 is a MessagePack array of the format, the sources, an Arrow record batch, the three times that
`Unpacked` lists, and whether the batch has details. Its columns are those of events, then `source`.
Format 1 ends with the first of those times, and has no details and no noted events.
"""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from streams.erasure.ledger import Ends, encode_value
from streams.errors import NextclickError
from streams.events import DETAILED_SCHEMA, EVENT_SCHEMA, EventBatch, Kind, has_details, is_event, make_batch
from streams.jit.kernels import Flags, Ints, Longs, kernel
from streams.jit.strings import texts_of
from streams.partitioner import partitions_of, rows_by_partition
from streams.positions import INDEX_BITS, MAX_ROWS, HighWaterMarks, SourcePartition

EVENTS_FORMAT = 2
MAX_BYTES = 500_000
NO_SOURCE = -1  # of a tick or an erasure

PACKED_SCHEMA = EVENT_SCHEMA.append(pa.field("source", pa.int32()))
_DETAILED_PACKED_SCHEMA = DETAILED_SCHEMA.append(PACKED_SCHEMA.field("source"))


class ForeignRecordError(Exception):
    """A record on the events topic that no worker wrote."""


class Unpacked(NamedTuple):
    """A decoded record. A time that is not known is 0."""

    rows: pa.RecordBatch
    sources: list[SourcePartition]
    since_ms: int  # the Kafka time of the oldest click record read with these, from which latency is measured
    clock_ms: int  # the stream clock when they were read, against which a visitor's lag is measured
    packed_us: int  # the wall time of packing, from which `seq` is made


class _Packed(msgspec.Struct, array_like=True):
    format: int
    sources: list[SourcePartition]
    rows: memoryview
    since_ms: int
    clock_ms: int = 0
    packed_us: int = 0
    detailed: bool = False


class _AnyFormat(msgspec.Struct, array_like=True):
    format: int


_decode = msgspec.msgpack.Decoder(_Packed).decode
_decode_format = msgspec.msgpack.Decoder(_AnyFormat).decode


def with_sources(batch: EventBatch, offsets: Longs, source_of_row: Ints) -> pa.RecordBatch:
    """Return the batch with each row's source and its offset there."""
    columns = [*batch.columns, pa.array(source_of_row)]
    columns[EVENT_SCHEMA.get_field_index("record")] = pa.array(offsets)
    return pa.RecordBatch.from_arrays(
        columns, schema=_DETAILED_PACKED_SCHEMA if has_details(batch) else PACKED_SCHEMA
    )


def control_rows(kind: Kind, visitors: Sequence[bytes], times_ms: Sequence[int]) -> pa.RecordBatch:
    """Return rows of ticks or erasures. They need no source, as applying one twice does no harm."""
    size = len(visitors)
    batch = make_batch(size, kind=np.full(size, kind, np.uint8), user_id=visitors, timestamp=times_ms)
    return with_sources(batch, np.zeros(size, np.int64), np.full(size, NO_SOURCE, np.int32))


def erasure_row(user_id: str, cutoff_ms: int, ends: Ends) -> pa.RecordBatch:
    """Return the events topic's row that erases a visitor's state. Its `query` holds the ledger value."""
    row = control_rows(Kind.ERASURE, [user_id.encode()], [cutoff_ms])
    value = pa.array([encode_value(cutoff_ms, ends)], pa.string())
    return row.set_column(row.schema.get_field_index("query"), "query", value)


def pack(
    rows: pa.RecordBatch, sources: Sequence[SourcePartition], since_ms: int = 0, clock_ms: int = 0
) -> Iterator[bytes]:
    """Encode the rows, in order, as record values that fit a broker's default size limit."""
    if len(rows) <= MAX_ROWS and len(message := rows.serialize()) <= MAX_BYTES:
        # An erasure may come from any machine, whose clock must not move `seq`.
        packed_us = time.time_ns() // 1000 if sources else 0
        packed = _Packed(
            EVENTS_FORMAT,
            list(sources),
            memoryview(message),
            since_ms,
            clock_ms,
            packed_us,
            has_details(rows),
        )
        yield msgspec.msgpack.encode(packed)
    else:
        yield from pack(rows.slice(0, len(rows) // 2), sources, since_ms, clock_ms)
        yield from pack(rows.slice(len(rows) // 2), sources, since_ms, clock_ms)


def packed_by_visitor(
    batch: EventBatch,
    offsets: Longs,
    source_of_record: Ints,
    sources: Sequence[SourcePartition],
    partitions: int,
    since_ms: int = 0,
    clock_ms: int = 0,
) -> dict[int, list[bytes]]:
    """Split the batch by its visitors' partitions, and return the record values for each partition.

    `offsets` and `source_of_record` are indexed by the batch's `record` column.
    """
    numbers = batch["record"].to_numpy()
    rows = with_sources(batch, offsets[numbers], source_of_record[numbers])
    partition_of_row = partitions_of(texts_of(batch["user_id"]), partitions)
    # Ignored and rejected events are only counted. Those with no visitor would all hash to one partition.
    counted_only = ~is_event(batch["kind"].to_numpy())
    partition_of_row[counted_only] = offsets[numbers[counted_only]] % partitions
    groups = rows_by_partition(partition_of_row)
    rows, packed = rows.take(np.concatenate([own for _, own in groups])) if groups else rows, {}
    for partition, own in groups:
        packed[partition] = list(pack(rows.slice(0, len(own)), sources, since_ms, clock_ms))
        rows = rows.slice(len(own))
    return packed


def unpack(value: bytes | None) -> Unpacked:
    try:
        if (found := _decode_format(value or b"").format) > EVENTS_FORMAT:
            raise NextclickError(
                f"the events topic holds format {found}, of a newer release; upgrade nextclick"
            )
        packed = _decode(value or b"")
        rows = pa.ipc.read_record_batch(
            packed.rows, _DETAILED_PACKED_SCHEMA if packed.detailed else PACKED_SCHEMA
        )
        return Unpacked(rows, packed.sources, packed.since_ms, packed.clock_ms, packed.packed_us)
    except (msgspec.DecodeError, pa.ArrowException, OSError, EOFError) as error:
        raise ForeignRecordError(str(error)) from error


@kernel
def _flag_above_high_water(
    part: Ints, source: Ints, record: Longs, index: Ints, highest: Longs, fresh: Flags
) -> None:
    for row in range(len(source)):
        if source[row] != NO_SOURCE:
            position, mark = record[row] << INDEX_BITS | index[row], highest[part[row], source[row]]
            fresh[row] = position > mark
            highest[part[row], source[row]] = max(mark, position)


def first_deliveries(
    rows: pa.RecordBatch,
    part: Ints,
    source: Ints,
    sources: Sequence[SourcePartition],
    high_water_marks: Sequence[HighWaterMarks],
) -> Flags:
    """Flag the rows that are above their source's high-water mark, and raise the marks past them.

    The other rows are repeats, which intake sent again. `high_water_marks` is indexed by `part`.
    """
    highest = np.array(
        [[own.get(each, -1) for each in sources] for own in high_water_marks], np.int64, ndmin=2
    )
    fresh = np.ones(len(rows), np.bool_)
    _flag_above_high_water(part, source, rows["record"].to_numpy(), rows["index"].to_numpy(), highest, fresh)
    for own, raised in zip(high_water_marks, highest.tolist(), strict=True):
        own.update((each, mark) for each, mark in zip(sources, raised, strict=True) if mark >= 0)
    return fresh
