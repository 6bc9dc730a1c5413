"""Encodes and decodes a visitor's state, which is their newest events.

Format 2, with numbers as varints and texts as a size and UTF-8:

    format, event count, lead (0, or 1 + the ms from a cut session's start to the oldest kept event), lag (s)
    per event: flags, ms since the previous one, item, [type], [query], [event id], [value], [revision]

Format 1 has no lag, and no flag for a negative quantity.
"""

from typing import NamedTuple

import numpy as np

from streams.jit.kernels import Bytes, Ints, Longs, Record, Records, kernel, step
from streams.jit.strings import NO_KEY, Texts, key_of

STATE_FORMAT = 2
NOT_CUT = -1
MAX_EVENT_OVERHEAD = 48  # stored bytes of an event, besides its texts
MAX_HEADER = 24

_SUMMARISED, _NEW_TYPE, _QUERY, _EVENT_ID, _VALUE, _REVISION, _RETURNED = (1 << bit for bit in range(7))

# The visitor's events are `events[order[at : at + size]]`, oldest first. `cut_start_ms` is the start of the
# oldest one's session if that session has lost events, else NOT_CUT. `lag_ms` is how far their newest event
# was behind the stream clock when it arrived, in whole seconds.
VISITOR = np.dtype([(name, np.int64) for name in ("key", "at", "size", "cut_start_ms", "lag_ms")])


class Histories(NamedTuple):
    """The decoded states of one batch's visitors, which the batch changes in place."""

    visitors: Records  # VISITOR
    order: Ints
    events: Records  # EVENT
    text: Bytes


@step
def event_at(histories: Histories, visitor: Record, place: int) -> Record:
    """Return the visitor's event number `place`, from the oldest."""
    return histories.events[histories.order[visitor.at + place]]


@step
def _read(data: Bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while data[at] & 0x80:
        number |= (data[at] & 0x7F) << shift
        shift += 7
        at += 1
    return number | (int(data[at]) << shift), at + 1


@step
def _write(out: Bytes, at: int, number: int) -> int:
    rest = np.uint64(number)
    while rest >= np.uint64(0x80):
        out[at] = (rest & np.uint64(0x7F)) | np.uint64(0x80)
        rest >>= np.uint64(7)
        at += 1
    out[at] = rest
    return at + 1


@step
def _write_text(out: Bytes, at: int, text: Bytes, start: int, size: int) -> int:
    at = _write(out, at, size)
    for i in range(size):
        out[at + i] = text[start + i]
    return at + size


@kernel
def count_events(states: Texts, sizes: Longs) -> int:
    """Fill `sizes` (visitors,) from their states, and return the newest format among them."""
    newest = STATE_FORMAT
    for i in range(len(sizes)):
        at = states.offsets[i]
        sizes[i] = 0
        if at < states.offsets[i + 1]:
            newest = max(newest, states.data[at])
            sizes[i] = _read(states.data, at + 1)[0]
    return newest


@step
def read_state(histories: Histories, visitor: Record, at: int, first_event: int) -> None:
    """Decode the state at `histories.text[at]` into the event slots from `first_event` on."""
    text, format_ = histories.text, histories.text[at]
    visitor.size, at = _read(text, at + 1)
    lead, at = _read(text, at)
    if format_ >= 2:
        lag_s, at = _read(text, at)
        visitor.lag_ms = lag_s * 1000
    time_ms = type_key = type_at = type_size = 0
    for place in range(visitor.size):
        histories.order[visitor.at + place] = first_event + place
        event = histories.events[first_event + place]
        flags = text[at]
        step_ms, at = _read(text, at + 1)
        time_ms += step_ms
        event.time_ms = time_ms
        event.item_size, event.item_at = _read(text, at)
        at = event.item_at + event.item_size
        event.item = key_of(text, event.item_at, at)
        if flags & _NEW_TYPE:
            type_size, type_at = _read(text, at)
            at = type_at + type_size
            type_key = key_of(text, type_at, at)
        event.type, event.type_at, event.type_size = type_key, type_at, type_size
        event.query_at = event.query_size = event.revision = 0
        event.event_id, event.value = NO_KEY, np.nan
        if flags & _QUERY:
            event.query_size, event.query_at = _read(text, at)
            at = event.query_at + event.query_size
        if flags & _EVENT_ID:
            event.event_id, at = _read(text, at)
        if flags & _VALUE:
            bits, at = _read(text, at)
            event.value = np.uint32(bits).view(np.float32)
        if flags & _REVISION:
            event.revision, at = _read(text, at)
        event.summarised, event.returned = flags & _SUMMARISED, flags & _RETURNED
    if lead:
        visitor.cut_start_ms = event_at(histories, visitor, 0).time_ms - (lead - 1)


@step
def write_state(histories: Histories, visitor: Record, out: Bytes, at: int) -> int:
    """Write the visitor's state, which is empty if they have no events, and return where it ends."""
    if visitor.size == 0:
        return at
    text = histories.text
    out[at] = STATE_FORMAT
    at = _write(out, at + 1, visitor.size)
    lead = event_at(histories, visitor, 0).time_ms - visitor.cut_start_ms + 1
    at = _write(out, at, 0 if visitor.cut_start_ms == NOT_CUT else lead)
    at = _write(out, at, visitor.lag_ms // 1000)
    time_ms = type_key = 0
    for place in range(visitor.size):
        event = event_at(histories, visitor, place)
        flags_at, flags = at, _SUMMARISED * event.summarised | _RETURNED * event.returned
        at = _write(out, at + 1, event.time_ms - time_ms)
        at = _write_text(out, at, text, event.item_at, event.item_size)
        if event.type != type_key:
            flags |= _NEW_TYPE
            at = _write_text(out, at, text, event.type_at, event.type_size)
        if event.query_size:
            flags |= _QUERY
            at = _write_text(out, at, text, event.query_at, event.query_size)
        if event.event_id != NO_KEY:
            flags |= _EVENT_ID
            at = _write(out, at, event.event_id)
        if not np.isnan(event.value):
            flags |= _VALUE
            at = _write(out, at, np.float32(event.value).view(np.uint32))  # type: ignore[arg-type]
        if event.revision:
            flags |= _REVISION
            at = _write(out, at, event.revision)
        out[flags_at] = flags
        time_ms, type_key = event.time_ms, event.type
    return at
