"""The job for one click, as a per-event stack does it: check it, cut sessions, slide the window, and rank.

It is spared some of a worker's work: regrouping by visitor, field mapping, closing idle sessions, the live
hit rate, and sharing its signals with other workers.
"""

from bisect import insort
from operator import itemgetter
from typing import NamedTuple

import msgspec

from benchmarks.peers.ranking import EventRanker, Kept
from nextclick.settings import Settings
from streams.settings import milliseconds
from streams.visitors.views import MAX_KEPT


class Click(msgspec.Struct, gc=False):
    user_id: str
    item_id: str
    timestamp: int
    event_type: str = "view"


class Outcome(NamedTuple):
    state: bytes
    answer: bytes
    summary: bytes | None  # of the session that this click leaves behind


_read_click = msgspec.json.Decoder(Click).decode
_read_state = msgspec.msgpack.Decoder(list[Kept]).decode
_write_state, _write_json = msgspec.msgpack.Encoder().encode, msgspec.json.Encoder().encode
_TIME, _NO_ITEMS = itemgetter(0), msgspec.Raw(b"[]")


class Job:
    def __init__(self, settings: Settings, ranker: EventRanker | None) -> None:
        self._gap_ms, self._window_ms = milliseconds(settings.session_gap), milliseconds(settings.window)
        self._expiry_ms, self._topic = milliseconds(settings.visitor_expiry), settings.clicks_topic[0]
        self._ranker = ranker
        self._version = ranker and ranker.version

    def _session(self, events: list[Kept]) -> list[Kept]:
        first = len(events) - 1
        while first and events[first][0] - events[first - 1][0] <= self._gap_ms:
            first -= 1
        return events[first:]

    def _summary(self, user_id: str, events: list[Kept]) -> bytes:
        session = self._session(events)
        start, end, items = session[0][0], session[-1][0], [event[1] for event in session]
        head = {"user_id": user_id, "id": f"{user_id}:{start}", "revision": 1, "replaces": ()}
        return _write_json(head | {"start": start, "end": end, "events": len(session), "items": items})

    def run(self, value: bytes, state: bytes | None, partition: int, offset: int) -> Outcome:
        click, events, summary = _read_click(value), _read_state(state) if state else [], None
        if events and (idle_ms := click.timestamp - events[-1][0]) > self._gap_ms:
            summary = self._summary(click.user_id, events)
            events = [] if idle_ms > self._expiry_ms else events
        insort(events, (click.timestamp, click.item_id, click.event_type), key=_TIME)
        del events[:-MAX_KEPT]
        session, now_ms, in_window = self._session(events), events[-1][0], 0
        window: dict[str, int] = {}
        for time_ms, _, event_type in reversed(events):
            if time_ms <= now_ms - self._window_ms:
                break
            window[event_type], in_window = window.get(event_type, 0) + 1, in_window + 1
        items = _NO_ITEMS
        if self._ranker:
            items = msgspec.Raw(self._ranker.items(click.user_id, events, len(session), in_window))
        answer = {
            "user_id": click.user_id,
            "seq": offset,
            "timestamp": now_ms,
            "model": self._version,
            "source": {"topic": self._topic, "partition": partition, "offset": offset, "index": 0},
            "session": {"id": f"{click.user_id}:{session[0][0]}", "events": len(session)},
            "window": window,
            "items": items,
        }
        return Outcome(_write_state(events), _write_json(answer), summary)
