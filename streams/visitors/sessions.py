"""Cuts a visitor's events into sessions, and summarises those that have closed."""

from typing import NamedTuple

import numpy as np

from streams.jit.kernels import Ints, Longs, Record, Records, step
from streams.visitors.session_gap import ends_session
from streams.visitors.state_codec import NOT_CUT, Histories, event_at

NOTHING_DUE = -1
END_OF_TIME = 2**62

# Its events are `members[members_at:members_end]`; it replaces the sessions that began at
# `replaced[replaced_at:replaced_end]`. `row` is the batch row that caused it.
SUMMARY = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("row", "user", "start_ms", "revision", "cut"),
            *("members_at", "members_end", "replaced_at", "replaced_end"),
        )
    ]
)


class Summaries(NamedTuple):
    """Sessions to publish. `rows[0]` is blank, so that each summary can start where the last one ended."""

    rows: Records  # SUMMARY
    members: Ints
    replaced: Longs
    total: Longs  # (1,)


@step
def session_first(histories: Histories, visitor: Record, gap_ms: int) -> int:
    """Return the place of the first event of the visitor's newest session."""
    first = visitor.size - 1
    while first > 0 and not _pause_before(histories, visitor, first, gap_ms):
        first -= 1
    return int(first)


@step
def _pause_before(histories: Histories, visitor: Record, place: int, gap_ms: int) -> bool:
    earlier, later = event_at(histories, visitor, place - 1), event_at(histories, visitor, place)
    return bool(ends_session(later.time_ms - earlier.time_ms, gap_ms))


@step
def _session_end(histories: Histories, visitor: Record, first: int, gap_ms: int) -> int:
    end = first + 1
    while end < visitor.size and not _pause_before(histories, visitor, end, gap_ms):
        end += 1
    return end


@step
def start_ms(histories: Histories, visitor: Record, first: int) -> int:
    """Return the start time of the session whose first kept event is at `first`."""
    if first == 0 and visitor.cut_start_ms != NOT_CUT:
        return int(visitor.cut_start_ms)
    return int(event_at(histories, visitor, first).time_ms)


@step
def _summarise(histories: Histories, visitor: Record, first: int, end: int, row: int, out: Summaries) -> None:
    """Add a summary of the events `first` to `end`, unless the published one covers them all."""
    covered = True
    for place in range(first, end):
        covered &= event_at(histories, visitor, place).summarised
    if covered:
        return
    before, summary = out.rows[out.total[0]], out.rows[out.total[0] + 1]
    out.total[0] += 1
    summary.row, summary.user, summary.revision = row, visitor.key, 1
    summary.start_ms = start_ms(histories, visitor, first)
    summary.cut = first == 0 and visitor.cut_start_ms != NOT_CUT
    summary.members_at = summary.members_end = before.members_end
    summary.replaced_at = summary.replaced_end = before.replaced_end
    for place in range(first, end):
        event = event_at(histories, visitor, place)
        if event.revision and place > first:
            out.replaced[summary.replaced_end] = event.time_ms
            summary.replaced_end += 1
        summary.revision = max(summary.revision, event.revision + 1)
        event.revision, event.summarised = 0, True
        out.members[summary.members_end] = histories.order[visitor.at + place]
        summary.members_end += 1
    event_at(histories, visitor, first).revision = summary.revision


@step
def close_sessions(
    histories: Histories, visitor: Record, clock_ms: int, gap_ms: int, row: int, out: Summaries
) -> None:
    """Summarise the changed sessions that a later one follows, or that are over at `clock_ms`."""
    first = 0
    while first < visitor.size:
        end = _session_end(histories, visitor, first, gap_ms)
        if end < visitor.size or ends_session(
            clock_ms - event_at(histories, visitor, end - 1).time_ms, gap_ms
        ):
            _summarise(histories, visitor, first, end, row, out)
        first = end


@step
def drop_oldest(histories: Histories, visitor: Record, gap_ms: int, row: int, out: Summaries) -> None:
    """Drop the visitor's oldest event.

    Its session is summarised first if it has closed. The session's start and revision pass to the next event.
    """
    oldest, second = event_at(histories, visitor, 0), event_at(histories, visitor, 1)
    end = _session_end(histories, visitor, 0, gap_ms)
    # If `second` has a revision, it began a published session, whose id `cut_start_ms` is about to hide.
    if end < visitor.size or second.revision:
        _summarise(histories, visitor, 0, end, row, out)
    if end > 1:
        visitor.cut_start_ms = start_ms(histories, visitor, 0)
        second.revision = oldest.revision
    else:
        visitor.cut_start_ms = NOT_CUT
    visitor.size -= 1
    for place in range(visitor.at, visitor.at + visitor.size):
        histories.order[place] = histories.order[place + 1]


@step
def due_ms(histories: Histories, visitor: Record, gap_ms: int) -> int:
    """Return the stream time from which `close_sessions` would add a summary, or NOTHING_DUE."""
    for place in range(visitor.size):
        if not event_at(histories, visitor, place).summarised:
            if place < session_first(histories, visitor, gap_ms):
                return 0
            return int(event_at(histories, visitor, visitor.size - 1).time_ms + visitor.lag_ms + gap_ms + 1)
    return NOTHING_DUE
