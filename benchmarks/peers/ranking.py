"""nextclick's ranking for one event at a time, with as little around it as can be.

Calling the batch engine with batches of one would cost a peer several times as much. Here its arrays are made
once and reached through one pointer, and a single kernel call learns, ranks and writes the items' JSON.
"""

import sys
from array import array
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic

from inference.list_json import REASON_TEXTS, put_items
from inference.model.store import ModelStore
from inference.ranking.pipeline import Job, run_job
from inference.ranking.ranker import Ranker, SharedState
from inference.shortlist.context import RankingContext
from nextclick.cli.commands.catalog import catalog_from
from nextclick.settings import Settings
from streams.events import MAX_TYPE_BYTES
from streams.jit.hash_table import Lookup
from streams.jit.kernels import Bytes, Longs, step
from streams.jit.strings import Texts, key_of, read_only
from streams.roles import EventRoles, find_role
from streams.signals.updates import fill_updates
from streams.visitors.views import EVENT, MAX_KEPT, VIEW, Views

Kept = tuple[int, str, str]  # an event's time, item and type

CATALOG = Path("catalog.parquet")
_TEXT_BYTES = _KIT_BYTES = 1 << 20


class _Kit(NamedTuple):
    context: RankingContext
    job: Job
    reasons: Texts
    seq: Longs  # (1,)
    out: Bytes
    roles: Lookup
    scratch: Bytes


@step
def _word(text: Bytes, start: int) -> tuple[int, int]:
    """Return the key and the size of the text from `start` to the next NUL."""
    end = start
    while text[end]:
        end += 1
    return key_of(text, start, end), end - start


@intrinsic  # type: ignore[untyped-decorator]
def _store(_: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[1], builder.inttoptr(arguments[0], arguments[1].type.as_pointer()))
        return context.get_dummy_value()

    return numba.none(address, value), generate


@intrinsic  # type: ignore[untyped-decorator]
def _load(_: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(arguments[0], pointer))

    return kind.instance_type(address, kind), generate


@numba.njit(_nrt=False)  # type: ignore[untyped-decorator]
def _pin(address: int, kit: _Kit) -> None:
    _store(address, kit)


@numba.njit(_nrt=False)  # type: ignore[untyped-decorator]
def _answer(address: int, kind: Any, times_ms: Any, session_events: int, window_events: int) -> int:
    kit = _load(address, kind)
    views, count = kit.context.views, len(times_ms)
    view = views.rows[0]
    view.user, size = _word(views.text, 0)
    at = size + 1
    for place in range(count):
        event = views.events[place]
        event.time_ms, event.item_at = times_ms[place], at
        event.item, event.item_size = _word(views.text, at)
        event.type_at = at + event.item_size + 1
        event.type, event.type_size = _word(views.text, event.type_at)
        at = event.type_at + event.type_size + 1
        if place and views.events[place - 1].type == event.type:
            event.role = views.events[place - 1].role
        else:
            event.role = find_role(
                kit.roles, views.text[event.type_at : at - 1][:MAX_TYPE_BYTES], kit.scratch
            )
    view.time_ms, view.session_start_ms = times_ms[count - 1], times_ms[count - session_events]
    view.end, view.event, view.session_events, view.window_events = (
        count,
        count - 1,
        session_events,
        window_events,
    )
    kit.seq[0] += 1
    kit.job.batch.updates.rows[0].earlier[:] = 0
    fill_updates(views, kit.seq, kit.context.searches, kit.context.model.feedback, kit.job.batch.updates.rows)
    kit.job.lists.sizes[0] = 0
    run_job(kit.context, kit.job)
    return put_items(kit.out, 0, views, kit.job.lists, 0, kit.reasons)


class EventRanker:
    def __init__(self, settings: Settings) -> None:
        model = ModelStore(settings.models).last_good()
        self.version = model.version if model else None
        catalog = catalog_from(CATALOG if CATALOG.exists() else None, settings)
        ranker = Ranker(model, settings, SharedState(catalog=catalog))
        self._text, self._out = bytearray(_TEXT_BYTES), bytearray(_TEXT_BYTES)
        events, kept = np.zeros(MAX_KEPT, EVENT), np.arange(MAX_KEPT, dtype=np.int32)
        events["value"] = np.nan
        views = Views(np.zeros(1, VIEW), kept, events, read_only(self._text, np.uint8))
        context, job = ranker._prepare(views, ranker.context.requests, ranker.updates_for(views), None)
        out, scratch = np.frombuffer(self._out, np.uint8), np.empty(MAX_TYPE_BYTES, np.uint8)
        roles = EventRoles(settings.event_roles).lookup()
        kit = _Kit(context, job, REASON_TEXTS, np.zeros(1, np.int64), out, roles, scratch)
        self._held = kit, np.zeros(_KIT_BYTES, np.uint8)
        place = self._held[1].ctypes.data, numba.typeof(kit)
        _pin(place[0], kit)
        types = (numba.int64, numba.typeof(place[1]), numba.typeof(array("q")), numba.int64, numba.int64)
        self._answer = partial(_answer.compile(types), *place)  # the entry point: no call pays for dispatch

    def items(self, user_id: str, events: list[Kept], session_events: int, window_events: int) -> bytes:
        """Learn from the newest event, and return its list's items as JSON."""
        times_ms, words = array("q"), [user_id]
        for time_ms, item, event_type in events:
            times_ms.append(time_ms)
            words += item, event_type
        text = "\0".join(words).encode() + b"\0"
        self._text[: len(text)] = text
        return bytes(self._out[: self._answer(times_ms, session_events, window_events)])


def ranker_unless_off(settings: Settings) -> EventRanker | None:
    return None if "--no-ranking" in sys.argv else EventRanker(settings)
