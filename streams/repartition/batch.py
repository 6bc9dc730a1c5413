"""Turning records of the events topic into one batch for the engine: repeats dropped, outcomes counted."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streams.erasure.ledger import Erasures
from streams.events import EventBatch, Kind
from streams.jit.kernels import Ints, Longs
from streams.repartition.codec import (
    MAX_ROWS,
    NO_SOURCE,
    PACKED_SCHEMA,
    ForeignRecordError,
    HighWaterMarks,
    Source,
    first_deliveries,
    unpack,
)
from streams.visitors.behaviour import Visitors, visitors_of
from streams.visitors.views import Views

log = logging.getLogger("nextclick")

_NO_ROWS = pa.RecordBatch.from_pylist([], PACKED_SCHEMA)


class RepartitionedBatch(NamedTuple):
    """The clicks, ticks and erasures of some partitions, here called parts. All goes part by part."""

    batch: EventBatch
    seq: Longs  # by row
    position: Longs  # by row: its record's offset * MAX_ROWS + its place in the record
    part: Ints  # by row
    source: Ints  # by row, into `sources`
    sources: list[Source]
    visitors: Visitors
    visitor_bounds: list[int]  # part i has the visitors from bound i to bound i + 1
    counts: list[Counter[str]]  # by part: the outcomes that intake decided
    waits: list[tuple[int, int]]  # for each record of clicks: since when they have waited, and how many
    packed_ms: int  # when the oldest record of clicks was packed, or 0


def gather(
    parts: Sequence[tuple[Iterable[tuple[int, bytes | None]], HighWaterMarks]],
    erasures: Erasures,
    next_seqs: list[int] | None = None,
) -> RepartitionedBatch:
    """Unpack each part's records, given as (offset, value), and raise its marks and next seq past them.

    A record's first seq is the time at which it was packed, unless the part has passed that. So seq is the
    same when a record is read again, and still grows when offsets go back or another topic takes over.
    Without `next_seqs`, seq is the position.
    """
    waits: list[tuple[int, int]] = []
    packed_ms: list[int] = []
    numbers: dict[Source, int] = {}
    counts: list[Counter[str]] = [Counter() for _ in parts]
    pieces, first_seqs, first_positions, part_numbers = [_NO_ROWS], [0], [0], [0]
    first_sources = [0]
    renumbered: list[int] = []  # each record's sources in turn, after a place for NO_SOURCE
    for number, (records, _) in enumerate(parts):
        for offset, value in records:
            try:
                rows, own_sources, since_ms, packed_us = unpack(value)
            except ForeignRecordError as error:
                log.error("skipping offset %d of the events topic, which no worker wrote: %s", offset, error)
                counts[number]["foreign"] += 1
                continue
            pieces.append(rows)
            waits += [(since_ms, len(rows))] if since_ms else []
            packed_ms += [packed_us // 1000] if own_sources else []
            first_positions.append(first_seq := offset * MAX_ROWS)
            if next_seqs is not None:
                first_seq = max(packed_us or first_seq, next_seqs[number])
                next_seqs[number] = first_seq + len(rows)
            first_seqs.append(first_seq)
            part_numbers.append(number)
            first_sources.append(len(renumbered) + 1)
            renumbered += [NO_SOURCE, *(numbers.setdefault(source, len(numbers)) for source in own_sources)]

    batch, sizes = pa.concat_batches(pieces), np.array([len(piece) for piece in pieces])
    firsts = np.array([first_seqs, first_positions]) - (np.cumsum(sizes) - sizes)
    seq, position = np.repeat(firsts, sizes, axis=1) + np.arange(len(batch))
    part = np.repeat(np.array(part_numbers, np.int32), sizes)
    source = np.array(renumbered, np.int32)[np.repeat(first_sources, sizes) + batch["source"].to_numpy()]
    keep = first_deliveries(batch, part, source, list(numbers), [marks for _, marks in parts])
    kinds = batch["kind"].to_numpy()
    if len(orders := np.flatnonzero(kinds == Kind.ERASURE)):  # the ledger's own record may not be here yet
        erasures.read_orders(batch.take(orders))
    if len(erasures):
        sources, offsets = list(numbers), batch["record"].to_numpy()
        times_ms = batch["timestamp"].to_numpy()
        void = erasures.covers(batch, times_ms, lambda row: (sources[source[row]], offsets[row]))
        kinds = np.where(void, Kind.IGNORED, kinds)
    if len(notable := np.flatnonzero(keep & (kinds != Kind.CLICK) & (kinds < Kind.TICK))):
        types = batch["event_type"].take(notable).to_pylist()
        for number, kind, reason in zip(part[notable].tolist(), kinds[notable].tolist(), types, strict=True):
            counts[number][_OUTCOMES.get(kind) or f"rejected:{reason}"] += 1
        keep &= (kinds != Kind.IGNORED) & (kinds != Kind.REJECTED)
    if not keep.all():
        batch = batch.filter(keep)
        seq, position, part, source = seq[keep], position[keep], part[keep], source[keep]

    visitors = visitors_of(batch)
    part_of_visitor = np.empty(len(visitors.ids), np.int32)
    part_of_visitor[visitors.of_row] = part
    bounds = np.searchsorted(part_of_visitor, np.arange(len(parts) + 1)).tolist()
    return RepartitionedBatch(
        batch,
        seq,
        position,
        part,
        source,
        list(numbers),
        visitors,
        bounds,
        counts,
        waits,
        min(packed_ms, default=0),
    )


_OUTCOMES: dict[int, str] = {Kind.RETIMED_CLICK: "retimed", Kind.IGNORED: "ignored"}


def outcomes(arrivals: RepartitionedBatch, views: Views) -> list[Counter[str]]:
    """Return each part's counts, with its clicks as the engine took them."""
    parts = len(arrivals.counts)
    clicks = np.bincount(arrivals.part[arrivals.batch["kind"].to_numpy() < Kind.TICK], minlength=parts)
    accepted = np.bincount(arrivals.part[views.rows["row"]], minlength=parts)
    return [
        counts + Counter(accepted=taken, duplicate=total - taken)
        for counts, total, taken in zip(arrivals.counts, clicks.tolist(), accepted.tolist(), strict=True)
    ]
