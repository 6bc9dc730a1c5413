"""The ledger of erasures: each erased visitor's key, and the time and offsets up to which they are erased.

Format 2: a record's key is the visitor's key in hex, and its value
`{"format": 2, "cutoff_ms": …, "ends": {"TOPIC/TOPIC_ID": {"PARTITION": OFFSET}}}`. Format 1 had no `ends`.
"""

import logging
import struct
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streams.clicks.validation import MAX_AHEAD_MS
from streams.errors import NextclickError
from streams.events import EventBatch, Kind, has_details, is_event, make_batch, with_details
from streams.jit.hash_table import ABSENT, Lookup, enter, find, lookup_of
from streams.jit.kernels import Flags, Longs, kernel
from streams.jit.strings import keys_of, texts_of
from streams.positions import MAX_ROWS, SourcePartition

log = logging.getLogger("nextclick")

ERASURES_FORMAT = 2
NEVER = -1

Ends = dict[str, dict[int, int]]  # the next offset, by "TOPIC/TOPIC_ID" and partition
Entries = dict[int, bytes]  # ledger values by visitor key; encoded, they take a third of the memory
Record = tuple[bytes | None, bytes | None]
Origin = Callable[[int], tuple[SourcePartition, int]]  # a row's source partition and offset


class _Header(msgspec.Struct):
    format: int


class _Entry(_Header):
    cutoff_ms: Annotated[int, msgspec.Meta(ge=NEVER, le=2**62)] = NEVER
    ends: Ends = {}


class Cutoffs(NamedTuple):
    """A hash table from a visitor's key to the time up to which their events are erased, for kernels."""

    lookup: Lookup
    times_ms: Longs  # indexed by the lookup's values, with spare capacity


_decode = msgspec.json.Decoder(_Entry).decode


def encode_value(cutoff_ms: int, ends: Ends) -> bytes:
    """Return the value of a ledger record, in a canonical form that can be compared as bytes."""
    in_order = {topic: dict(sorted(offsets.items())) for topic, offsets in sorted(ends.items())}
    return msgspec.json.encode(_Entry(ERASURES_FORMAT, cutoff_ms, in_order))


def hex_key(visitor: int) -> bytes:
    return struct.pack(">q", visitor).hex().encode()


def entry_of(user_id: str, cutoff_ms: int, ends: Ends | None = None) -> tuple[bytes, bytes]:
    """Return the key and value of the ledger record that erases a visitor."""
    return hex_key(int(keys_of(texts_of([user_id]))[0])), encode_value(cutoff_ms, ends or {})


def check_format(value: bytes) -> int:
    """Return the format number of a ledger value. Raise an error if a newer release wrote it."""
    if (found := msgspec.json.decode(value, type=_Header).format) > ERASURES_FORMAT:
        raise NextclickError(f"an erasure has format {found}, of a newer release; upgrade nextclick")
    return found


def parse_entry(key: bytes | None, value: bytes | None) -> Entries:
    """Return a ledger record as one entry in the current format, or as none if it is not an erasure."""
    try:
        (visitor,) = struct.unpack(">q", bytes.fromhex((key or b"").decode()))
        check_format(value or b"")
        entry = _decode(value or b"")
    except (ValueError, msgspec.DecodeError, RecursionError, struct.error):
        return {}
    return {visitor: encode_value(entry.cutoff_ms, entry.ends)}


def parse_entries(records: Iterable[Record]) -> Entries:
    """Parse and merge ledger records. Those that are not erasures are logged and skipped."""
    entries: Entries = {}
    for key, value in records:
        if not (entry := parse_entry(key, value)):
            log.error("skipping the record %r of the erasures, which is no erasure", (key or b"")[:40])
        entries |= additions(entries, entry)
    return entries


def _merge_values(one: bytes, other: bytes) -> bytes:
    first, second = _decode(one), _decode(other)
    for topic, offsets in second.ends.items():
        own = first.ends.setdefault(topic, {})
        own |= {partition: max(end, own.get(partition, 0)) for partition, end in offsets.items()}
    return encode_value(max(first.cutoff_ms, second.cutoff_ms), first.ends)


def additions(existing: Entries, entries: Entries) -> Entries:
    """Return the entries to set in `existing`, so that it also erases all that `entries` do."""
    merged = {
        visitor: _merge_values(existing[visitor], value) if visitor in existing else value
        for visitor, value in entries.items()
        if existing.get(visitor) != value
    }
    return {visitor: value for visitor, value in merged.items() if existing.get(visitor) != value}


@lru_cache(4096)
def _end_of(value: bytes, source: SourcePartition) -> int:
    """Return the offset below which an entry covers a partition, or 0. An empty name or id matches any."""
    topic_id = source.topic_id.partition("+")[0]  # intake adds a suffix when Kafka cuts a partition back
    found = [0]
    for topic, offsets in _decode(value).ends.items():
        name, _, its_id = topic.partition("/")
        if source.topic in ("", name) and its_id.startswith(topic_id):
            found.append(offsets.get(source.partition, 0))
    return max(found)


@kernel
def _look_up(cutoffs: Cutoffs, keys: Longs) -> None:
    """Replace each visitor's key with their cutoff, or with NEVER."""
    for i in range(len(keys)):
        place = find(cutoffs.lookup, keys[i])
        keys[i] = cutoffs.times_ms[place] if place != ABSENT else NEVER


@kernel
def _put(cutoffs: Cutoffs, size: int, keys: Longs, times_ms: Longs) -> None:
    """Set the keys' cutoffs in a table of `size` visitors. Other threads may be reading it."""
    for i in range(len(keys)):
        cutoffs.times_ms[size] = times_ms[i]  # before a new key can be found
        place = enter(cutoffs.lookup, keys[i], size)
        cutoffs.times_ms[place] = times_ms[i]
        size += place == size


class Erasures:
    """The ledger in memory. It tells which events are erased, and may be shared between threads."""

    def __init__(self) -> None:
        self._entries: Entries = {}
        self._adding = threading.Lock()
        self.changes: list[int] = []  # a visitor's key for each change to their entry, oldest first
        self.cutoffs = self._table_of({}, 1)

    def __len__(self) -> int:
        return len(self._entries)

    @staticmethod
    def _table_of(entries: Entries, capacity: int) -> Cutoffs:
        cutoffs = Cutoffs(lookup_of(np.empty(0, np.int64), capacity), np.empty(capacity, np.int64))
        _put(cutoffs, 0, *_columns(entries))
        return cutoffs

    def entries(self, since: int = 0) -> Entries:
        """Return the entries that were set after the first `since` changes."""
        with self._adding:
            return {visitor: self._entries[visitor] for visitor in self.changes[since:]}

    def merge(self, entries: Entries) -> None:
        with self._adding:
            if not (new := additions(self._entries, entries)):
                return
            if (size := len(self._entries)) + len(new) >= len(self.cutoffs.times_ms):
                self.cutoffs = self._table_of(self._entries, 2 * (size + len(new)))
            self._entries |= new
            _put(self.cutoffs, size, *_columns(new))
            self.changes += new

    def read(self, entries: Iterable[Record]) -> None:
        """Merge in records of the erasures topic, skipping those that nextclick did not write."""
        self.merge(parse_entries(entries))

    def read_erasure_rows(self, erasure_rows: EventBatch) -> None:
        """Merge in the erasure rows of the events topic. Those of release 0.2.0 have only a cutoff time."""
        keys = map(hex_key, keys_of(texts_of(erasure_rows["user_id"])).tolist())
        rows = zip(
            keys, erasure_rows["query"].to_pylist(), erasure_rows["timestamp"].to_pylist(), strict=True
        )
        self.read((key, value.encode() or encode_value(time_ms, {})) for key, value, time_ms in rows)

    def cutoffs_of(self, user_ids: pa.StringArray) -> Longs:
        """Return each visitor's cutoff, or NEVER."""
        _look_up(self.cutoffs, keys := keys_of(texts_of(user_ids)))
        return keys

    def _values_of(self, user_ids: pa.StringArray) -> list[bytes]:
        return [self._entries[key] for key in keys_of(texts_of(user_ids)).tolist()]

    def covers(self, batch: EventBatch, times_ms: Longs, origin: Origin) -> Flags:
        """Flag the clicks that an erasure covers, by their time or by their offset."""
        cutoffs_ms = self.cutoffs_of(batch["user_id"])
        erased = (cutoffs_ms != NEVER) & is_event(batch["kind"].to_numpy())
        covered: Flags = erased & (times_ms <= cutoffs_ms)
        if len(later := np.flatnonzero(erased & ~covered)):
            for row, value in zip(later.tolist(), self._values_of(batch["user_id"].take(later)), strict=True):
                source, offset = origin(row)
                covered[row] = offset < _end_of(value, source)
        return covered

    def ignore_early(self, batch: EventBatch, record_times_ms: Sequence[int], origin: Origin) -> EventBatch:
        """Return the batch with its erased clicks blanked and of kind IGNORED.

        Intake calls this, so that they never reach the events topic. A click goes by its own time or its
        record's, whichever is earlier. `origin` takes the batch's `record` numbers.
        """
        if not len(self):
            return batch
        records = batch["record"].to_numpy()
        times_ms = np.minimum(batch["timestamp"].to_numpy(), np.array(record_times_ms)[records])
        if not (covered := self.covers(batch, times_ms, lambda row: origin(records[row]))).any():
            return batch
        places = {name: batch[name] for name in ("record", "index")}
        blank = make_batch(len(batch), kind=np.full(len(batch), Kind.IGNORED, np.uint8), **places)
        blank = with_details(blank) if has_details(batch) else blank
        return pa.record_batch(
            [pc.if_else(covered, *pair) for pair in zip(blank.columns, batch.columns, strict=True)],
            schema=batch.schema,
        )

    def filter(self, events: pa.Table, partition: SourcePartition | None = None) -> pa.Table:
        """Return the events that no erasure covers.

        If they are archived from a `partition` of the events topic, their `seq` column holds their position
        in it, which tells whether they came before the erasure. Otherwise only their times can tell, and
        those may be up to MAX_AHEAD_MS ahead.
        """
        if not len(self) or not len(events):
            return events
        cutoffs_ms = np.concatenate([self.cutoffs_of(chunk) for chunk in events["user_id"].chunks])
        rows = np.flatnonzero(cutoffs_ms != NEVER)
        after_ms = events["timestamp"].take(rows).cast(pa.int64()).to_numpy() - cutoffs_ms[rows]
        keep = np.ones(len(events), np.bool_)
        keep[rows] = after_ms > MAX_AHEAD_MS
        if partition and len(rows):
            values = self._values_of(events["user_id"].take(rows).combine_chunks())
            ends = np.array([_end_of(value, partition) for value in values])
            later = (after_ms > 0) & (events["seq"].take(rows).to_numpy() >= ends * MAX_ROWS)
            keep[rows] = np.where(ends > 0, later, keep[rows])
        return events.filter(keep)


def _columns(entries: Entries) -> tuple[Longs, Longs]:
    times_ms = (_decode(value).cutoff_ms for value in entries.values())
    return np.fromiter(entries, np.int64), np.fromiter(times_ms, np.int64)
