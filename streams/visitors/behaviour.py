"""Apply a batch of events to its visitors' states, row by row: sessions, windows and expiry."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streams.errors import NextclickError
from streams.events import MAX_TYPE_BYTES, EventBatch, Kind, has_details, make_batch
from streams.jit.hash_table import Lookup
from streams.jit.kernels import Bytes, Flags, Floats, Ints, Longs, Record, Records, kernel, step
from streams.jit.strings import NO_KEY, Texts, key_of, keys_of, texts_of, unpack
from streams.roles import EventRoles, Role, find_role
from streams.settings import BehaviourSettings, milliseconds
from streams.visitors import sessions
from streams.visitors.clock import MAX_LAG_MS
from streams.visitors.session_gap import ends_session
from streams.visitors.sessions import SUMMARY, Summaries
from streams.visitors.state_codec import (
    MAX_EVENT_OVERHEAD,
    MAX_HEADER,
    NOT_CUT,
    STATE_FORMAT,
    VISITOR,
    Histories,
    count_events,
    event_at,
    read_state,
    write_state,
)
from streams.visitors.views import EVENT, MAX_KEPT, VIEW, Views

_TICK, _ERASURE = int(Kind.TICK), int(Kind.ERASURE)
_NEGATIVE = int(Role.NEGATIVE)
_NO_RETURNS = np.empty(0, np.bool_)


class Visitors(NamedTuple):
    """The distinct visitors of a batch in order of first appearance, and each row's number among them."""

    ids: pa.StringArray
    of_row: Ints


def visitors_of(batch: EventBatch) -> Visitors:
    encoded = batch["user_id"].dictionary_encode()
    return Visitors(encoded.dictionary, encoded.indices.to_numpy())


class Applied(NamedTuple):
    """The result of applying a batch. A click with no view was a duplicate."""

    views: Views
    summaries: Summaries
    states: list[bytes]  # by visitor; empty if there is nothing to keep
    due_ms: Longs  # by visitor: the stream time at which to send them a tick, or NOTHING_DUE


class SessionRules(NamedTuple):
    gap_ms: int
    window_ms: int
    expiry_ms: int

    @classmethod
    def of(cls, settings: BehaviourSettings) -> "SessionRules":
        return cls(*map(milliseconds, (settings.session_gap, settings.window, settings.visitor_expiry)))

    def __str__(self) -> str:
        gap, window, expiry = (timedelta(milliseconds=ms) for ms in self)
        return f"session_gap {gap}, window {window} and visitor_expiry {expiry}"


class _Rows(NamedTuple):
    kind: Bytes
    visitor: Ints
    time_ms: Longs
    value: Floats
    event_id: Longs


@step
def _assign_roles(histories: Histories, roles: Lookup, scratch: Bytes) -> None:
    """Give each event its role, and take the item's key from those that show no interest in it."""
    type_key, role = NO_KEY, 0
    for event in histories.events:
        if event.type != type_key:
            name = histories.text[event.type_at : event.type_at + min(event.type_size, len(scratch))]
            type_key, role = event.type, find_role(roles, name, scratch)
        event.role = max(role, _NEGATIVE) if event.returned else role
        if event.role >= _NEGATIVE:
            event.item = NO_KEY


@kernel
def _load_histories(
    histories: Histories, rows: _Rows, bounds: Ints, returned: Flags, roles: Lookup, scratch: Bytes
) -> None:
    """Fill the event table: row i at slot i, then the states. `bounds` delimits `histories.text`.

    `returned` flags the rows with a negative quantity, or is empty.
    """
    visitors, count, text = len(histories.visitors), len(rows.kind), histories.text
    slot = count
    for number in range(visitors):
        visitor = histories.visitors[number]
        visitor.size, visitor.cut_start_ms, visitor.lag_ms = 0, NOT_CUT, 0
        if bounds[number] < bounds[number + 1]:
            read_state(histories, visitor, bounds[number], slot)
            slot += visitor.size
    for row in range(count):
        event = histories.events[row]
        item, type_, query = visitors + row, visitors + count + row, visitors + 2 * count + row
        event.item_at, event.item_size = bounds[item], bounds[item + 1] - bounds[item]
        event.type_at, event.type_size = bounds[type_], bounds[type_ + 1] - bounds[type_]
        event.query_at, event.query_size = bounds[query], bounds[query + 1] - bounds[query]
        event.item = key_of(text, bounds[item], bounds[item + 1])
        event.type = key_of(text, bounds[type_], bounds[type_ + 1])
        event.time_ms, event.value, event.event_id = rows.time_ms[row], rows.value[row], rows.event_id[row]
        event.summarised, event.revision = False, 0
        event.returned = row < len(returned) and returned[row]
    _assign_roles(histories, roles, scratch)


@step
def _is_duplicate(histories: Histories, visitor: Record, event_id: int) -> bool:
    if event_id != NO_KEY:
        for place in range(visitor.size):
            if event_at(histories, visitor, place).event_id == event_id:
                return True
    return False


@step
def _insert(histories: Histories, visitor: Record, row: int, rules: SessionRules, out: Summaries) -> None:
    """Insert the row's event into the visitor's history by time, after events with the same time."""
    time_ms = histories.events[row].time_ms
    if visitor.size:
        early_ms = event_at(histories, visitor, 0).time_ms - time_ms
        if early_ms > rules.expiry_ms or (early_ms > 0 and visitor.size == MAX_KEPT):
            return  # it would be forgotten by now, had it come in order
        idle_ms = time_ms - event_at(histories, visitor, visitor.size - 1).time_ms
        if ends_session(idle_ms, min(rules.gap_ms, rules.expiry_ms)):
            sessions.close_sessions(histories, visitor, sessions.END_OF_TIME, rules.gap_ms, row, out)
        if idle_ms > rules.expiry_ms:
            visitor.size, visitor.cut_start_ms = 0, NOT_CUT
    place = visitor.size
    while place > 0 and event_at(histories, visitor, place - 1).time_ms > time_ms:
        histories.order[visitor.at + place] = histories.order[visitor.at + place - 1]
        place -= 1
    histories.order[visitor.at + place] = row
    visitor.size += 1
    if visitor.size > MAX_KEPT:
        sessions.drop_oldest(histories, visitor, rules.gap_ms, row, out)


@step
def _fill_view(
    histories: Histories, visitor: Record, rules: SessionRules, now_ms: int, view: Record, kept: Ints
) -> None:
    """Fill `view`, whose `start` is set, as of `now_ms` or the visitor's newest event, whichever is later."""
    view.user, view.end, view.time_ms = visitor.key, view.start + visitor.size, now_ms
    view.session_start_ms = view.session_events = view.window_events = 0
    if not visitor.size:
        return
    for place in range(visitor.size):
        kept[view.start + place] = histories.order[visitor.at + place]
    view.time_ms = event_at(histories, visitor, visitor.size - 1).time_ms
    if not ends_session(now_ms - view.time_ms, rules.gap_ms):
        first = sessions.session_first(histories, visitor, rules.gap_ms)
        view.session_start_ms = sessions.start_ms(histories, visitor, first)
        view.session_events = visitor.size - first
    first, edge_ms = visitor.size, max(now_ms, view.time_ms) - rules.window_ms
    while first > 0 and event_at(histories, visitor, first - 1).time_ms > edge_ms:
        first -= 1
    view.window_events = visitor.size - first


@kernel
def _drop_erased(histories: Histories, cutoffs_ms: Longs) -> None:
    """Drop each visitor's stored events up to their cutoff."""
    for number in range(len(cutoffs_ms)):
        visitor, erased = histories.visitors[number], 0
        while erased < visitor.size and event_at(histories, visitor, erased).time_ms <= cutoffs_ms[number]:
            erased += 1
        if erased:
            visitor.size, visitor.cut_start_ms = visitor.size - erased, NOT_CUT
            for place in range(visitor.at, visitor.at + visitor.size):
                histories.order[place] = histories.order[place + erased]


@kernel
def _fill_request_views(histories: Histories, rules: SessionRules, views: Views, unused: Summaries) -> None:
    """Fill one view for each row of `Behaviour.views_of_requests`. Row i has visitor i."""
    start = 0
    for row in range(len(views.rows)):
        visitor, on_screen, view = histories.visitors[row], histories.events[row], views.rows[row]
        already_clicked = False
        if visitor.size:
            newest = event_at(histories, visitor, visitor.size - 1)
            on_screen.time_ms = max(on_screen.time_ms - visitor.lag_ms, newest.time_ms)
            already_clicked = (
                newest.item == on_screen.item and on_screen.time_ms - newest.time_ms < rules.window_ms
            )
            visitor.size *= on_screen.time_ms - newest.time_ms <= rules.expiry_ms
        if on_screen.item != NO_KEY and not already_clicked:
            _insert(histories, visitor, row, rules, unused)
        view.row, view.start = row, start
        _fill_view(histories, visitor, rules, on_screen.time_ms, view, views.kept)
        view.event, start = views.kept[view.end - 1] if visitor.size else row, view.end


@kernel
def _apply(
    histories: Histories,
    rows: _Rows,
    rules: SessionRules,
    clocks_ms: Longs,
    views: Views,
    summaries: Summaries,
) -> int:
    """Apply the rows in order, and return how many were accepted."""
    accepted = start = 0
    for row in range(len(rows.kind)):
        visitor = histories.visitors[rows.visitor[row]]
        if rows.kind[row] == _TICK:
            sessions.close_sessions(histories, visitor, rows.time_ms[row], rules.gap_ms, row, summaries)
        elif rows.kind[row] == _ERASURE:
            visitor.size, visitor.cut_start_ms = 0, NOT_CUT
        elif not _is_duplicate(histories, visitor, rows.event_id[row]):
            _insert(histories, visitor, row, rules, summaries)
            lag_ms = clocks_ms[row] - rows.time_ms[row]
            is_newest = histories.order[visitor.at + visitor.size - 1] == row
            if is_newest and clocks_ms[row] and abs(lag_ms) <= MAX_LAG_MS:
                visitor.lag_ms = max(lag_ms, 0) // 1000 * 1000
            view = views.rows[accepted]
            view.row, view.event, view.start = row, row, start
            _fill_view(histories, visitor, rules, 0, view, views.kept)
            accepted, start = accepted + 1, view.end
    return accepted


@kernel
def _encode_states(histories: Histories, gap_ms: int, states: Texts, due_ms: Longs) -> None:
    """Write each visitor's state into `states`, and the time of their next tick into `due_ms`."""
    states.offsets[0] = 0
    for number in range(len(due_ms)):
        visitor = histories.visitors[number]
        states.offsets[number + 1] = write_state(histories, visitor, states.data, states.offsets[number])
        due_ms[number] = sessions.due_ms(histories, visitor, gap_ms)


@kernel
def _text_bytes(events: Records) -> int:
    total = 0
    for event in events:
        total += event.item_size + event.type_size + event.query_size
    return total


class Behaviour:
    """Applies the session and window rules. It is stateless: states go in with a batch, and come out."""

    def __init__(self, settings: BehaviourSettings) -> None:
        self.rules = SessionRules.of(settings)
        self._roles = EventRoles(settings.event_roles).lookup()

    def apply(
        self,
        batch: EventBatch,
        visitors: Visitors,
        states: Sequence[bytes],
        clocks_ms: Longs | None = None,
        cutoffs_ms: Longs | None = None,
    ) -> Applied:
        """Apply a batch of clicks and ticks to `states`, one for each visitor and empty for a new one.

        `clocks_ms` has the stream's time when each row arrived. A visitor whose newest click lies behind it
        has a slow clock, and their session stays open that much longer. `cutoffs_ms` has each visitor's
        time of erasure, for a state that outlived it.
        """
        rows, histories, capacity = _open_histories(batch, visitors, states, self._roles)
        views, summaries = _allocate_output(rows, histories, capacity)
        if cutoffs_ms is not None:
            _drop_erased(histories, cutoffs_ms)
        clocks_ms = np.zeros(len(batch), np.int64) if clocks_ms is None else clocks_ms
        accepted = _apply(histories, rows, self.rules, clocks_ms, views, summaries)

        size = _text_bytes(histories.events) + MAX_EVENT_OVERHEAD * len(histories.events)
        changed = Texts(
            np.empty(size + MAX_HEADER * len(capacity), np.uint8), np.empty(len(capacity) + 1, np.int32)
        )
        due_ms = np.empty(len(capacity), np.int64)
        _encode_states(histories, self.rules.gap_ms, changed, due_ms)
        return Applied(views._replace(rows=views.rows[:accepted]), summaries, unpack(changed), due_ms)

    def views_of_requests(self, batch: EventBatch, states: Sequence[bytes], cutoffs_ms: Longs) -> Views:
        """Return a view of each row's visitor as of the row's time, without changing any state.

        `states` has one state for each row. A row's item is the one on screen, and counts as a click unless
        it is the visitor's newest already. Events up to the row's erasure cutoff are left out.
        """
        visitors = Visitors(batch["user_id"], pa.array(np.arange(len(batch), dtype=np.int32)).to_numpy())
        rows, histories, capacity = _open_histories(batch, visitors, states, self._roles)
        views, summaries = _allocate_output(rows, histories, capacity)
        _drop_erased(histories, cutoffs_ms)
        _fill_request_views(histories, self.rules, views, summaries)
        return views

    def view(self, user_id: str, state: bytes, now_ms: int = 0, cutoff_ms: int = -1) -> Views:
        """Return the view of one visitor as of `now_ms`."""
        return self.views_of_requests(
            make_batch(1, user_id=[user_id], timestamp=[now_ms]), [state], np.array([cutoff_ms])
        )


def _allocate_output(rows: _Rows, histories: Histories, capacity: Longs) -> tuple[Views, Summaries]:
    max_copied = int(capacity[rows.visitor].sum())  # a row shows, or summarises, each kept event once
    views = Views(np.empty(len(rows.kind), VIEW), np.empty(max_copied, np.int32), *histories[2:])
    summaries = Summaries(
        np.empty(len(histories.events) + 1, SUMMARY),
        np.empty(max_copied, np.int32),
        np.empty(2 * len(histories.events), np.int64),
        np.zeros(1, np.int64),
    )
    summaries.rows[0] = 0
    return views, summaries


def _open_histories(
    batch: EventBatch, visitors: Visitors, states: Sequence[bytes], roles: Lookup
) -> tuple[_Rows, Histories, Longs]:
    """Return the batch's working tables, and the most events each visitor can come to hold in them."""
    rows = _Rows(
        batch["kind"].to_numpy(),
        visitors.of_row,
        batch["timestamp"].to_numpy(),
        batch["value"].to_numpy(),
        keys_of(texts_of(batch["event_id"])),
    )
    columns = (batch[name].view(pa.binary()) for name in ("item_id", "event_type", "query"))
    text = texts_of(pa.concat_arrays([pa.array(states, pa.binary()), *columns]))
    sizes = np.empty(len(states), np.int64)
    if (found := count_events(text, sizes)) != STATE_FORMAT:
        raise NextclickError(f"a visitor's state has format {found}, from a newer release; upgrade nextclick")
    capacity = np.minimum(sizes + np.bincount(rows.visitor, minlength=len(states)), MAX_KEPT + 1)
    table = np.empty(len(states), VISITOR)
    table["key"] = keys_of(texts_of(visitors.ids))
    table["at"] = np.cumsum(capacity) - capacity
    events = np.empty(len(batch) + sizes.sum(), EVENT)
    histories = Histories(table, np.empty(capacity.sum(), np.int32), events, text.data)
    returned = batch["quantity"].to_numpy() < 0 if has_details(batch) else _NO_RETURNS
    _load_histories(histories, rows, text.offsets, returned, roles, np.empty(MAX_TYPE_BYTES, np.uint8))
    return rows, histories, capacity
