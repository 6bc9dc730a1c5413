"""Signal updates as records of the signals topic, and the signals' tables as a snapshot.

Both are MessagePack arrays of format 2, which hold the little-endian bytes of SIGNAL_UPDATE and of `Signals`.
They name the events topic's id and partition count, since high-water marks mean nothing for another topic.

Format 1 had padding where SIGNAL_UPDATE has `first` and `regular`, and zeros where ITEM has `regulars`. Its
snapshots have no `latest` table.
"""

from collections.abc import Iterator
from typing import TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from streams.errors import NextclickError
from streams.events import MAX_ID_BYTES
from streams.jit.kernels import Flags, Ints, Records
from streams.jit.strings import NO_KEY
from streams.signals.counters import Signals, learn_all
from streams.signals.updates import REGULAR_ITEMS, SIGNAL_UPDATE, SignalUpdates

SIGNALS_FORMAT = 2
_RECORD_BYTES = 500_000
_BY_SLOT = ("items", "pair_refs", "pair_weights")


class Stored(msgspec.Struct, array_like=True):
    format: int
    layout: str


class _Broadcast(Stored):
    partitions: memoryview
    updates: memoryview
    text: memoryview


AnyStored = TypeVar("AnyStored", bound=Stored)


def decode(value: bytes | None, kind: type[AnyStored], layout: str) -> AnyStored | None:
    """Return None for a record that is not of this installation's signals."""
    try:
        head = msgspec.msgpack.decode(value or b"", type=Stored)
        if head.layout == layout and head.format > SIGNALS_FORMAT:
            raise NextclickError(
                f"the signals are of format {head.format}, of a newer release; upgrade nextclick"
            )
        return msgspec.msgpack.decode(value or b"", type=kind) if head.layout == layout else None
    except msgspec.DecodeError:
        return None


def pack_updates(updates: SignalUpdates, partitions: Ints, chosen: Flags, layout: str) -> Iterator[bytes]:
    """Yield records of the chosen updates, each with its own items' ids."""
    picked = np.flatnonzero(chosen)
    if not len(picked):
        return
    most = _RECORD_BYTES // (SIGNAL_UPDATE.itemsize + int(updates.rows["text_size"].max()))
    for first in range(0, len(picked), most):
        rows = updates.rows[own := picked[first : first + most]]
        sizes = rows["text_size"]
        starts = np.cumsum(sizes) - sizes
        text = updates.text[np.repeat(rows["text_at"] - starts, sizes) + np.arange(sizes.sum())]
        rows["text_at"] = starts
        arrays = (array.view(np.uint8).data for array in (partitions[own], rows, text))
        yield msgspec.msgpack.encode(_Broadcast(SIGNALS_FORMAT, layout, *arrays))


def _upgrade_updates(updates: Records) -> None:
    """Fill the fields that format 1 lacks. Its updates show only the history within their session."""
    updates["first"] = updates["weight"] == 1
    updates["regular"] = updates["earlier"][:, REGULAR_ITEMS - 1] != NO_KEY


def learn_record(signals: Signals, value: bytes | None, layout: str) -> None:
    """Learn a record's updates, unless it is malformed: kernels do not check their bounds."""
    broadcast = decode(value, _Broadcast, layout)
    if (
        not broadcast
        or len(broadcast.partitions) * SIGNAL_UPDATE.itemsize != 4 * len(broadcast.updates)
        or len(broadcast.partitions) % 4
    ):
        return
    partitions, updates = (
        np.frombuffer(broadcast.partitions, np.int32),
        np.frombuffer(broadcast.updates, SIGNAL_UPDATE).copy(),
    )
    if broadcast.format == 1:
        _upgrade_updates(updates)
    at, size = updates["text_at"], updates["text_size"]
    valid = (partitions >= 0) & (partitions < len(signals.marks)) & (updates["weight"] <= 1000)
    if (valid & (at >= 0) & (size >= 0) & (size <= MAX_ID_BYTES) & (at <= len(broadcast.text) - size)).all():
        learn_all(signals, partitions, updates, np.frombuffer(broadcast.text, np.uint8))


def copy_tables(signals: Signals) -> dict[str, bytes]:
    """Copy what is in use. This is the only part of a snapshot that must not overlap with learning."""
    (state,) = signals.state
    used = dict.fromkeys(_BY_SLOT, state["used"]) | {"text": state["text_end"]}
    return {name: array[: used.get(name)].tobytes() for name, array in signals._asdict().items()}


def pack_tables(tables: dict[str, bytes]) -> bytes:
    packed = {name: (len(data), pa.compress(data, "zstd", asbytes=True)) for name, data in tables.items()}
    return msgspec.msgpack.encode(packed)


def restore_tables(signals: Signals, snapshot: bytes) -> None:
    """Fill new `signals` from a snapshot."""
    for name, (size, data) in msgspec.msgpack.decode(snapshot, type=dict[str, tuple[int, bytes]]).items():
        getattr(signals, name).reshape(-1).view(np.uint8)[:size] = np.frombuffer(
            pa.decompress(data, size, "zstd"), np.uint8
        )
