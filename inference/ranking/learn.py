"""The learn stage. Live signals are counted once for all models; each model has its own online embeddings."""

from typing import NamedTuple

from inference.model.online_embeddings import EMBEDDED_EVENTS, embed_visitor
from inference.shortlist.context import RankingContext, number_in_model
from streams.jit.kernels import Ints, Record, step
from streams.jit.prefetch import prefetch
from streams.signals.counters import FAST, NO_SLOT, SLOW, Signals, gain_at, is_stale, learn, slot_of
from streams.signals.updates import SignalUpdates


class UpdateBatch(NamedTuple):
    """One signal update for each view, with its partition of the events topic."""

    updates: SignalUpdates
    partitions: Ints


@step
def count_update(signals: Signals, batch: UpdateBatch, row: int) -> int:
    """Count a row's update. Return the slot of its item, or NO_SLOT if embeddings have nothing to learn."""
    update = batch.updates.rows[row]
    slot = learn(signals, batch.partitions[row], update, batch.updates.text)
    return NO_SLOT if is_stale(signals.state[0], update.time_ms) else slot


@step
def update_embeddings(context: RankingContext, view: Record, clicked: int) -> None:
    """Embed the visitor by their newest items, and move the `clicked` slot's embedding towards them."""
    views, slots, state = context.views, context.recent_slots, context.signals.state[0]
    for rate in (FAST, SLOW):  # relative to the session's time, so that an old log still gives pairs
        context.gains[rate] = gain_at(state, rate, view.time_ms if view.session_events else state.clock_ms)
    for age in range(1, EMBEDDED_EVENTS + 1):
        slots[-age] = NO_SLOT
        if age <= view.end - view.start:
            slots[-age] = slot = slot_of(context.signals, views.events[views.kept[view.end - age]].item)
            if slot != NO_SLOT:
                prefetch(context.online.embeddings, slot)
                number_in_model(context, slot)
    if clicked != NO_SLOT:
        number_in_model(context, clicked)
    embed_visitor(context.online, slots, clicked, context.signals.items[max(clicked, 0)].ref)
