"""Signal updates: what one event adds to the live signals. Every worker applies every worker's."""

from typing import NamedTuple, Protocol

import numpy as np

from streams.jit.kernels import Bytes, Floats, Longs, Record, Records, kernel, step
from streams.jit.strings import NO_KEY
from streams.roles import usual_weight
from streams.signals.searches import latest_search, search_keys
from streams.visitors.views import MAX_KEPT, Views

REACH = 8  # the earlier items of the session that an item is paired with
REGULAR_ITEMS = 3  # a visitor with events on this many other items is a regular
CRAWLER_MS = 86_400_000  # a visitor who fills the stored events faster than this is not counted

SIGNAL_UPDATE = np.dtype(
    [
        ("seq", np.int64),
        ("time_ms", np.int64),
        ("user", np.int64),
        ("item", np.int64),
        ("query", np.int64),  # the search that led here, or NO_KEY
        ("earlier", np.int64, REACH),  # distinct items, nearest first, then NO_KEY
        ("weight", np.float32),  # 0 if there is nothing to learn
        ("text_at", np.int32),
        ("text_size", np.int32),
        ("first", np.bool_),  # the visitor's first on this item, and not a top-up
        ("regular", np.bool_),  # the visitor is a regular
    ],
    align=True,
)


class SignalUpdates(NamedTuple):
    rows: Records  # SIGNAL_UPDATE
    text: Bytes  # holds the items' ids


class TypeWeights(Protocol):
    """The weights of some event types. The others weigh what is usual for their role."""

    @property
    def type_keys(self) -> Longs: ...

    @property
    def type_weights(self) -> Floats: ...


@step
def weight_of(types: TypeWeights, key: int, role: int) -> float:
    for i in range(len(types.type_keys)):
        if types.type_keys[i] == key:
            return float(types.type_weights[i])
    return usual_weight(role)


@step
def _added_weight(views: Views, view: Record, types: TypeWeights) -> tuple[float, int]:
    """Return the weight that the event adds to its visitor's earlier ones on the item, and its place.

    So a visitor counts once for an item however often they click it, and a cart tops up a view.
    """
    own, counted, own_place = views.events[view.event], 0.0, -1
    for place in range(view.start, view.end):
        event = views.events[views.kept[place]]
        if views.kept[place] == view.event:
            own_place = place
        elif event.item == own.item:
            counted = max(counted, weight_of(types, event.type, event.role))
    span_ms = views.events[views.kept[view.end - 1]].time_ms - views.events[views.kept[view.start]].time_ms
    crawling = view.end - view.start == MAX_KEPT and span_ms < CRAWLER_MS
    if own.item == NO_KEY or own_place < 0 or crawling:
        return 0.0, own_place
    return max(weight_of(types, own.type, own.role) - counted, 0.0), own_place


@step
def _is_regular(views: Views, view: Record, item: int) -> bool:
    """Return whether the visitor has events on three items (REGULAR_ITEMS) besides `item`."""
    first = second = NO_KEY
    for place in range(view.start, view.end):
        other = views.events[views.kept[place]].item
        if other not in (NO_KEY, item, first, second):
            if first != NO_KEY:
                return True
            first, second = second, other
    return False


@kernel
def fill_updates(views: Views, seq: Longs, searches: Longs, types: TypeWeights, updates: Records) -> None:
    for number in range(len(updates)):
        view, update = views.rows[number], updates[number]
        update.weight, own_place = _added_weight(views, view, types)
        own, session_first = views.events[view.event], view.end - view.session_events
        update.seq, update.time_ms, update.user, update.item = seq[view.row], own.time_ms, view.user, own.item
        update.text_at, update.text_size = own.item_at, own.item_size
        update.first = update.weight == weight_of(types, own.type, own.role)
        update.regular = _is_regular(views, view, own.item)
        update.query = latest_search(views, searches, session_first, own_place)
        earlier, found = update.earlier, 0
        for place in range(own_place - 1, max(session_first, own_place - 2 * REACH) - 1, -1):
            item = views.events[views.kept[place]].item
            if found < REACH and item != NO_KEY and item != own.item and item not in earlier[:found]:
                earlier[found] = item
                found += 1


def updates_of(views: Views, seq: Longs, types: TypeWeights) -> SignalUpdates:
    """Return an update for each view. `seq` goes by the rows of the batch."""
    rows = np.zeros(len(views.rows), SIGNAL_UPDATE)
    fill_updates(views, seq, search_keys(views), types, rows)
    return SignalUpdates(rows, views.text)
