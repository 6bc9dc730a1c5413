"""The ledger of erasures: each erased visitor's key, and the time up to which their events are void.

Format 1: a record's key is the visitor's key in hex, and its value `{"format": 1, "cutoff_ms": …}`.
"""

import logging
import struct
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streams.clicks.rules import MAX_AHEAD_MS
from streams.errors import NextclickError
from streams.events import EventBatch, Kind, make_batch
from streams.kernels import Longs, kernel
from streams.lookup import ABSENT, Lookup, find, lookup_of
from streams.texts import keys_of, texts_of

log = logging.getLogger("nextclick")

ERASURES_FORMAT = 1
NEVER = -1


class _Entry(msgspec.Struct):
    format: int
    cutoff_ms: Annotated[int, msgspec.Meta(le=2**62)] = NEVER


class Cutoffs(NamedTuple):
    lookup: Lookup
    times_ms: Longs


def entry_of(user_id: str, cutoff_ms: int) -> tuple[bytes, bytes]:
    key = keys_of(texts_of([user_id])).astype(">i8").tobytes().hex()
    return key.encode(), msgspec.json.encode(_Entry(ERASURES_FORMAT, cutoff_ms))


@kernel
def _look_up(cutoffs: Cutoffs, keys: Longs) -> None:
    for i in range(len(keys)):
        place = find(cutoffs.lookup, keys[i])
        keys[i] = cutoffs.times_ms[place] if place != ABSENT else NEVER


class Erasures:
    def __init__(self) -> None:
        self._times_ms: dict[int, int] = {}
        self._adding = threading.Lock()
        self.cutoffs = Cutoffs(lookup_of(np.empty(0, np.int64)), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.cutoffs.times_ms)

    def add(self, times_ms: Mapping[int, int]) -> None:
        with self._adding:
            if later := {key: ms for key, ms in times_ms.items() if ms > self._times_ms.get(key, NEVER)}:
                self._times_ms |= later
                keys, values = (
                    np.fromiter(part, np.int64) for part in (self._times_ms, self._times_ms.values())
                )
                self.cutoffs = Cutoffs(lookup_of(keys), values)

    def read(self, entries: Iterable[tuple[bytes | None, bytes | None]]) -> None:
        """Take in records of the ledger, and pass over those that nextclick did not write."""
        times_ms: dict[int, int] = {}
        for key, value in entries:
            try:
                entry = msgspec.json.decode(value or b"", type=_Entry)
                (user,) = struct.unpack(">q", bytes.fromhex((key or b"").decode()))
            except (ValueError, RecursionError, struct.error):
                log.error("skipping the record %r of the erasures, which is no erasure", (key or b"")[:40])
                continue
            if entry.format > ERASURES_FORMAT:
                raise NextclickError(
                    f"an erasure has format {entry.format}, of a newer release; upgrade nextclick"
                )
            times_ms[user] = max(entry.cutoff_ms, times_ms.get(user, NEVER))
        self.add(times_ms)

    def cutoffs_of(self, user_ids: pa.StringArray) -> Longs:
        """Return each visitor's cutoff, or NEVER."""
        _look_up(self.cutoffs, keys := keys_of(texts_of(user_ids)))
        return keys

    def ignore_early(self, batch: EventBatch, record_times_ms: Sequence[int]) -> EventBatch:
        """Blank the clicks that an erasure covers, by their own time or by when Kafka got them."""
        if not len(self):
            return batch
        kinds, cutoffs_ms = batch["kind"].to_numpy(), self.cutoffs_of(batch["user_id"])
        times_ms = np.minimum(
            batch["timestamp"].to_numpy(), np.array(record_times_ms)[batch["record"].to_numpy()]
        )
        if not (void := (kinds < Kind.IGNORED) & (cutoffs_ms != NEVER) & (times_ms <= cutoffs_ms)).any():
            return batch
        places = {name: batch[name] for name in ("record", "index")}
        blank = make_batch(len(batch), kind=np.full(len(batch), Kind.IGNORED, np.uint8), **places)
        return pa.record_batch(
            [pc.if_else(void, *pair) for pair in zip(blank.columns, batch.columns, strict=True)],
            schema=batch.schema,
        )

    def filter(self, events: pa.Table) -> pa.Table:
        """Return the events that no erasure covers. A log has only their own times, which may run ahead."""
        if not len(self) or not len(events):
            return events
        cutoffs_ms = np.concatenate([self.cutoffs_of(chunk) for chunk in events["user_id"].chunks])
        return events.filter(
            (cutoffs_ms == NEVER) | (events["timestamp"].to_numpy() > cutoffs_ms + MAX_AHEAD_MS)
        )
