"""Turns records of the events topic into one batch for the engine, dropping repeats and counting outcomes."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from streams.erasure.ledger import Erasures
from streams.events import EventBatch, Kind, has_details, with_details
from streams.jit.kernels import Bytes, Flags, Ints, Longs
from streams.positions import MAX_ROWS, HighWaterMarks, SourcePartition
from streams.repartition.codec import NO_SOURCE, PACKED_SCHEMA, ForeignRecordError, first_deliveries, unpack
from streams.visitors.behaviour import Visitors, visitors_of
from streams.visitors.views import Views

log = logging.getLogger("nextclick")

_NO_ROWS = pa.RecordBatch.from_pylist([], PACKED_SCHEMA)
_OUTCOMES: dict[int, str] = {Kind.RETIMED_CLICK: "retimed", Kind.IGNORED: "ignored", Kind.NOTED: "noted"}

# One partition's records, as (offset, value), and its high-water marks.
Part: TypeAlias = tuple[Iterable[tuple[int, bytes | None]], HighWaterMarks]


class RepartitionedBatch(NamedTuple):
    """The clicks, ticks and erasures of some partitions. Rows and visitors are grouped by partition.

    A row has two numbers, and both grow within a partition:

    - `position` says where it is in the events topic: its record's offset * MAX_ROWS + its index there.
      Use it to compare with offsets. The archive stores it.
    - `seq` numbers it in lists and signal updates. A record's first is the microsecond at which it was
      packed, or the partition's next seq if that is higher. So it is the same when the record is read again,
      and still grows when offsets go back or another topic takes over.
    """

    batch: EventBatch
    seq: Longs  # by row
    position: Longs  # by row
    part: Ints  # by row: an index into the `parts` that were gathered
    source: Ints  # by row: an index into `sources`
    sources: list[SourcePartition]
    visitors: Visitors
    visitor_bounds: list[int]  # part i has the visitors from bound i to bound i + 1
    counts: list[Counter[str]]  # by part: the outcomes that intake decided
    waits: list[tuple[int, int]]  # for each record of clicks: its `since_ms`, and its number of rows
    clock_ms: Longs  # by row: the stream clock when intake read it, or 0


class _Unpacked(NamedTuple):
    """All rows of the records, before any is dropped. The fields are those of `RepartitionedBatch`."""

    batch: EventBatch
    seq: Longs
    position: Longs
    part: Ints
    source: Ints
    sources: list[SourcePartition]
    counts: list[Counter[str]]
    waits: list[tuple[int, int]]
    clock_ms: Longs


def gather(
    parts: Sequence[Part], erasures: Erasures, next_seqs: list[int] | None = None, *, keep_noted: bool = False
) -> RepartitionedBatch:
    """Unpack the parts' records into one batch, without repeats and ignored, rejected or erased events.

    Each part's high-water marks and its entry in `next_seqs` are raised in place. A caller that does not
    use `seq` may leave `next_seqs` out. Noted events are counted, and dropped unless `keep_noted` is set.
    """
    rows = _unpack_parts(parts, next_seqs or [0] * len(parts))
    batch, seq, position, part, source, sources, counts, waits, clock_ms = rows
    keep = first_deliveries(batch, part, source, sources, [high_water for _, high_water in parts])
    _count_and_drop(rows, _kinds_after_erasure(rows, erasures), keep, keep_noted)
    if not keep.all():
        batch, clock_ms = batch.filter(keep), clock_ms[keep]
        seq, position, part, source = seq[keep], position[keep], part[keep], source[keep]

    visitors = visitors_of(batch)
    part_of_visitor = np.empty(len(visitors.ids), np.int32)
    part_of_visitor[visitors.of_row] = part
    bounds = np.searchsorted(part_of_visitor, np.arange(len(parts) + 1)).tolist()
    return RepartitionedBatch(
        batch, seq, position, part, source, sources, visitors, bounds, counts, waits, clock_ms
    )


def _unpack_parts(parts: Sequence[Part], next_seqs: list[int]) -> _Unpacked:
    """Concatenate the records' rows, and number them. A foreign record is counted and skipped."""
    waits: list[tuple[int, int]] = []
    clocks_ms = [0]
    numbers: dict[SourcePartition, int] = {}
    counts: list[Counter[str]] = [Counter() for _ in parts]
    # One entry for each record, after an empty one that lets the array code work with no records.
    pieces, first_seqs, first_positions, part_numbers, first_sources = [_NO_ROWS], [0], [0], [0], [0]
    renumbered: list[int] = []  # for each record: NO_SOURCE, then the batch's number for each of its sources
    for number, (records, _) in enumerate(parts):
        for offset, value in records:
            try:
                rows, own_sources, since_ms, clock_ms, packed_us = unpack(value)
            except ForeignRecordError as error:
                log.error("skipping offset %d of the events topic, which no worker wrote: %s", offset, error)
                counts[number]["foreign"] += 1
                continue
            pieces.append(rows)
            waits += [(since_ms, len(rows))] if since_ms else []
            clocks_ms.append(clock_ms)
            first_positions.append(first_position := offset * MAX_ROWS)
            # Control rows and format 1 have no time of packing, and are numbered from their position.
            first_seqs.append(first_seq := max(packed_us or first_position, next_seqs[number]))
            next_seqs[number] = first_seq + len(rows)
            part_numbers.append(number)
            first_sources.append(len(renumbered) + 1)
            renumbered += [NO_SOURCE, *(numbers.setdefault(source, len(numbers)) for source in own_sources)]

    if any(map(has_details, pieces)):
        pieces = list(map(with_details, pieces))
    batch, sizes = pa.concat_batches(pieces), np.array([len(piece) for piece in pieces])
    firsts = np.array([first_seqs, first_positions]) - (np.cumsum(sizes) - sizes)
    seq, position = np.repeat(firsts, sizes, axis=1) + np.arange(len(batch))
    part = np.repeat(np.array(part_numbers, np.int32), sizes)
    source = np.array(renumbered, np.int32)[np.repeat(first_sources, sizes) + batch["source"].to_numpy()]
    return _Unpacked(
        batch, seq, position, part, source, list(numbers), counts, waits, np.repeat(clocks_ms, sizes)
    )


def _kinds_after_erasure(rows: _Unpacked, erasures: Erasures) -> Bytes:
    """Return each row's kind, with IGNORED for an erased event."""
    batch = rows.batch
    kinds: Bytes = batch["kind"].to_numpy()
    # An erasure's row may arrive before its record on the erasures topic does.
    if len(erasure_rows := np.flatnonzero(kinds == Kind.ERASURE)):
        erasures.read_erasure_rows(batch.take(erasure_rows))
    if not len(erasures):
        return kinds
    sources, source = rows.sources, rows.source
    offsets, times_ms = batch["record"].to_numpy(), batch["timestamp"].to_numpy()
    erased = erasures.covers(batch, times_ms, lambda row: (sources[source[row]], offsets[row]))
    return np.where(erased, Kind.IGNORED, kinds)


def _count_and_drop(rows: _Unpacked, kinds: Bytes, keep: Flags, keep_noted: bool) -> None:
    """Count the retimed, noted, ignored and rejected rows among `keep`, and clear it for those to drop."""
    if not kinds.any():  # all are plain clicks
        return
    is_control = (kinds == Kind.TICK) | (kinds == Kind.ERASURE)
    if len(counted := np.flatnonzero(keep & (kinds != Kind.CLICK) & ~is_control)):
        parts, reasons = rows.part[counted].tolist(), rows.batch["event_type"].take(counted).to_pylist()
        for number, kind, reason in zip(parts, kinds[counted].tolist(), reasons, strict=True):
            rows.counts[number][_OUTCOMES.get(kind) or f"rejected:{reason}"] += 1
        keep &= (kinds != Kind.IGNORED) & (kinds != Kind.REJECTED) & (keep_noted | (kinds != Kind.NOTED))


def outcomes(arrivals: RepartitionedBatch, views: Views) -> list[Counter[str]]:
    """Return each part's outcome counts, adding the clicks that were accepted and the duplicates."""
    parts = len(arrivals.counts)
    clicks = np.bincount(arrivals.part[arrivals.batch["kind"].to_numpy() < Kind.TICK], minlength=parts)
    accepted = np.bincount(arrivals.part[views.rows["row"]], minlength=parts)
    return [
        counts + Counter(accepted=taken, duplicate=total - taken)
        for counts, total, taken in zip(arrivals.counts, clicks.tolist(), accepted.tolist(), strict=True)
    ]
