"""The visitor's own items. The limit is the shortlist's size up to which older ones are added."""

from inference.model.visitor import RECENT_EVENTS
from inference.shortlist.context import RankingContext, Task
from inference.shortlist.places import ABSENT, BARRED, add, place_of
from inference.sources import context_index, source_index, value_index
from streams.jit.hash_table import find
from streams.jit.kernels import step, wide
from streams.jit.strings import NO_KEY
from streams.signals.counters import NO_SLOT
from streams.signals.updates import weight_of

RECENCY_DECAY = 0.75  # an event's weight over that of the next

_WEEK_MS = 7 * 86_400_000
_SOURCE, _RECENCY = source_index("recently_seen"), value_index("recency")
_COUNT, _IN_SESSION, _NEARNESS, _FRESHNESS, _STRENGTH = map(
    value_index, ("own_count", "own_in_session", "own_nearness", "own_freshness", "own_strength")
)
_ITEM_REPEATS, _RETURN_RATE = context_index("item_repeats"), context_index("return_rate")


@step
def nominate(context: RankingContext, task: Task) -> None:
    views, view, shortlist, weight = context.views, task.view_row, context.shortlist, 1 - RECENCY_DECAY
    for age in range(1, min(view.end - view.start, RECENT_EVENTS) + 1):
        event = wide(views.kept[view.end - age])
        place = add(shortlist, views.events[event].item, wide(context.visitor.recent[-age]), NO_SLOT, event)
        if place != BARRED:
            context.values[_RECENCY, place] += weight
        weight *= RECENCY_DECAY
    for older in views.kept[view.start : view.end][::-1]:
        if shortlist.size[0] >= task.mode.limits[_SOURCE]:
            break
        key = views.events[older].item
        if place_of(shortlist, key) == ABSENT:
            add(shortlist, key, find(context.vocabulary.items, key), NO_SLOT, wide(older))


@step
def add_features(context: RankingContext, task: Task) -> None:
    if not task.mode.uses_mlp:  # a blend reads only the recency, and this walks the whole history
        return
    views, view, values = context.views, task.view_row, context.values
    current, repeats, type_key, strength = views.events[view.event].item, 0, NO_KEY, 0.0
    for at in range(view.start, view.end):
        event = views.events[views.kept[at]]
        repeats += event.item == current
        place = place_of(context.shortlist, event.item)
        if place >= 0:
            if event.type != type_key:
                type_key, strength = event.type, weight_of(context.model.feedback, event.type, event.role) - 1
            values[_COUNT, place] += 1
            values[_IN_SESSION, place] += at >= view.end - view.session_events
            values[_NEARNESS, place] = 1 / (view.end - at)
            values[_FRESHNESS, place] = _WEEK_MS / (view.time_ms - event.time_ms + 5000)
            values[_STRENGTH, place] = max(values[_STRENGTH, place], strength)
    returns = seen = 0.0
    for place in range(min(context.shortlist.size[0], task.mode.limits[_SOURCE])):
        returns, seen = returns + max(values[_COUNT, place] - 1, 0), seen + values[_COUNT, place]
    context.context_inputs[_ITEM_REPEATS] = 7 * max(repeats - 1, 0)
    context.context_inputs[_RETURN_RATE] = 50 * returns / (seen + 2)
