"""The HMM online: from a visitor's session to a forecast of their next interest.

Nothing is kept by visitor. Forecasts are memoised under a hash of the items that led to them, so an event
whose predecessor is in the memo costs one step. After a restart, a late event or an eviction the session
is filtered again by the same operations, so the memo never changes a result.
"""

from typing import NamedTuple

import numpy as np

from inference.model.hmm import Hmm, observe, viterbi
from inference.settings import RankingSettings
from streams.jit.hash_table import Lookup, find
from streams.jit.kernels import Floats, Ints, Longs, Record, kernel, step
from streams.jit.strings import mix
from streams.jit.vectors import copy
from streams.visitors.views import Views

SURE_BITS = 1.5  # up to this entropy, the top state of a belief is used without Viterbi decoding
MEMO_SLOTS = 1 << 15
STRIDE = 32  # a long session is filtered from a multiple of this, which leaves 32 to 63 events


class HmmFilter(NamedTuple):
    """The settings, the memo and the working arrays of `forecast_interest`."""

    decoded: bool
    min_events: int
    log_transitions: Floats  # (states, states)
    memo_hashes: Longs  # (slots,)
    memo_forecasts: Floats  # (slots, states)
    hashes: Longs  # (steps,): of each prefix of the session
    items: Ints  # (steps,)
    path: Ints  # (steps,)
    trellis: Floats  # (steps, states)


def new_hmm_filter(hmm: Hmm, settings: RankingSettings) -> HmmFilter:
    states, steps = len(hmm.initial), 2 * STRIDE
    return HmmFilter(
        settings.hmm_inference == "decoded",
        settings.hmm_min_events,
        np.log(hmm.transitions),
        np.zeros(MEMO_SLOTS, np.int64),
        np.empty((MEMO_SLOTS, states), np.float32),
        np.empty(steps, np.int64),
        np.empty(steps, np.int32),
        np.zeros(steps, np.int32),  # valid states, even if a model gives no path any probability
        np.empty((steps, states), np.float32),
    )


@step
def _filter(hmm: Hmm, memory: HmmFilter, lookup: Lookup, views: Views, session: Ints, out: Floats) -> None:
    hashes, mask = memory.hashes, len(memory.memo_hashes) - 1
    chain = 0
    for t in range(len(session)):
        chain = mix(chain + views.events[session[t]].item + 1) or 1  # 0 marks a free slot
        hashes[t] = chain
    done = len(session)
    while done and memory.memo_hashes[hashes[done - 1] & mask] != hashes[done - 1]:
        done -= 1
    copy(out, memory.memo_forecasts[hashes[done - 1] & mask] if done else hmm.initial)
    for t in range(done, len(session)):
        observe(hmm, out, memory.trellis[0], find(lookup, views.events[session[t]].item))
    memory.memo_hashes[chain & mask] = chain
    copy(memory.memo_forecasts[chain & mask], out)


@step
def _decode(hmm: Hmm, memory: HmmFilter, lookup: Lookup, views: Views, session: Ints) -> int:
    """Return the state that most of the last three steps of the Viterbi path are in, or else the last."""
    steps, path = len(session), memory.path
    for t in range(steps):
        memory.items[t] = find(lookup, views.events[session[t]].item)
    viterbi(hmm, memory.log_transitions, memory.items[:steps], memory.trellis, path)
    return int(path[steps - 2] if steps >= 3 and path[steps - 2] == path[steps - 3] else path[steps - 1])


@step
def _filtered_from(view: Record) -> int:
    return int(view.end - view.session_events + max(view.session_events // STRIDE - 1, 0) * STRIDE)


@kernel
def name_interests(hmm: Hmm, memory: HmmFilter, lookup: Lookup, views: Views, out: Ints) -> None:
    """Fill `out` with each view's interest: the belief's top state or, if that is unsure, the decoded one.

    It is -1 where the session has no item that the model knows.
    """
    forecast, belief = memory.trellis[0], memory.trellis[1]
    for row in range(len(views.rows)):
        session, out[row] = views.kept[_filtered_from(views.rows[row]) : views.rows[row].end], -1
        copy(forecast, hmm.initial)
        for event in session:
            item = find(lookup, views.events[event].item)
            observe(hmm, forecast, belief, item)
            out[row] = max(out[row], min(item, 0))
        if out[row] == 0:
            entropy = 0.0
            for state in range(len(belief)):
                out[row] = state if belief[state] > belief[out[row]] else out[row]
                entropy -= belief[state] * np.log2(belief[state] + 1e-30)
            if entropy > SURE_BITS:
                out[row] = _decode(hmm, memory, lookup, views, session)


@kernel
def forecast_interest(
    hmm: Hmm, memory: HmmFilter, lookup: Lookup, views: Views, view: Record, out: Floats
) -> None:
    """out (states,) = P(next state | the view's session). `lookup` numbers the items."""
    session = views.kept[_filtered_from(view) : view.end]
    if view.end - view.start < memory.min_events or not len(session):
        copy(out, hmm.initial)
    elif memory.decoded:
        copy(out, hmm.transitions[_decode(hmm, memory, lookup, views, session)])
    else:
        _filter(hmm, memory, lookup, views, session, out)
