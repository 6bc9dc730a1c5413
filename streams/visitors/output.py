"""Writes sessions and windows as JSON: as fields of a list, and as session summaries."""

from typing import NamedTuple

import numpy as np

from streams.jit.json_writer import put, put_count, put_key, put_string, put_text
from streams.jit.kernels import Bytes, Ints, Record, kernel, step
from streams.jit.strings import Texts, mix
from streams.visitors.sessions import Summaries
from streams.visitors.views import MAX_COUNTED, Views

MAX_SUMMARY_BYTES = 500_000  # of items; a broker refuses a record of a megabyte
_SLOTS = 4096  # a power of two, well above MAX_COUNTED


class TypeCounts(NamedTuple):
    """A scratch hash table for counting a window's event types. `put_window` leaves it empty."""

    counts: Ints
    first_events: Ints  # by slot: the first event of that type, which has the type's text
    used: Ints  # the slots in use


def type_counts() -> TypeCounts:
    return TypeCounts(*np.zeros((3, _SLOTS), np.int32))


@step
def _put_session_id(out: Bytes, at: int, user: int, start_ms: int) -> int:
    # From the start alone, so that it does not depend on the order in which events arrived.
    return put_key(out, at, mix(user ^ mix(start_ms)))


@step
def _put_end(out: Bytes, at: int, truncated: bool) -> int:
    return put(out, at, b',"truncated":true}') if truncated else put(out, at, b"}")


@step
def put_session(out: Bytes, at: int, view: Record) -> int:
    """Write the view's session as a JSON object at `out[at]`, and return where it ends."""
    if not view.session_events:
        return put(out, at, b'{"id":null,"events":0}')
    at = _put_session_id(out, put(out, at, b'{"id":'), view.user, view.session_start_ms)
    at = put_count(out, put(out, at, b',"events":'), min(view.session_events, MAX_COUNTED))
    return _put_end(out, at, view.session_events > MAX_COUNTED)


@step
def put_window(out: Bytes, at: int, views: Views, view: Record, table: TypeCounts) -> int:
    """Write the window's count of each event type as a JSON object at `out[at]`. Return where it ends."""
    types = 0
    for place in range(view.end - min(view.window_events, MAX_COUNTED), view.end):
        key = views.events[views.kept[place]].type
        slot = key & (_SLOTS - 1)
        while table.counts[slot] and views.events[table.first_events[slot]].type != key:
            slot = (slot + 1) & (_SLOTS - 1)
        if not table.counts[slot]:
            table.first_events[slot], table.used[types] = views.kept[place], slot
            types += 1
        table.counts[slot] += 1
    at = put(out, at, b"{")
    for number in range(types):
        slot = table.used[number]
        event = views.events[table.first_events[slot]]
        at = put(out, at, b",") if number else at
        at = put_string(out, at, views.text, event.type_at, event.type_at + event.type_size)
        at = put_count(out, put(out, at, b":"), table.counts[slot])
        table.counts[slot] = 0
    return _put_end(out, at, view.window_events > MAX_COUNTED)


@kernel
def write_summaries(summaries: Summaries, views: Views, users: Texts, documents: Texts) -> None:
    """Write each summary as a document. `users` is the batch's visitor column."""
    out, at = documents.data, 0
    for number in range(1, summaries.total[0] + 1):
        summary = summaries.rows[number]
        at = put_text(out, put(out, at, b'{"user_id":'), users, summary.row)
        at = _put_session_id(out, put(out, at, b',"id":'), summary.user, summary.start_ms)
        at = put_count(out, put(out, at, b',"revision":'), summary.revision)
        at = put(out, at, b',"replaces":[')
        for place in range(summary.replaced_at, summary.replaced_end):
            at = put(out, at, b",") if place > summary.replaced_at else at
            at = _put_session_id(out, at, summary.user, summaries.replaced[place])
        first = max(summary.members_at, summary.members_end - MAX_COUNTED)
        at = put_count(out, put(out, at, b'],"start":'), summary.start_ms)
        end_ms = views.events[summaries.members[summary.members_end - 1]].time_ms
        at = put_count(out, put(out, at, b',"end":'), end_ms)
        at = put_count(out, put(out, at, b',"events":'), summary.members_end - first)
        at = items_at = put(out, at, b',"items":[')
        truncated = summary.cut or first > summary.members_at
        for place in range(first, summary.members_end):
            event = views.events[summaries.members[place]]
            if at - items_at > MAX_SUMMARY_BYTES:
                truncated = True
            elif event.item_size:
                at = put(out, at, b",") if at > items_at else at
                at = put_string(out, at, views.text, event.item_at, event.item_at + event.item_size)
        at = _put_end(out, put(out, at, b"]"), truncated)
        documents.offsets[number] = at
