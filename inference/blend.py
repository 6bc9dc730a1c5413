"""The `hmm_mf` scorer: a mixture, with fixed weights, of each source's probability of the next item."""

from typing import NamedTuple

import numpy as np

from inference.factors import intent_logit
from inference.model import Parameters
from inference.shortlist import Shortlist
from inference.vectors import dot, softmax
from inference.visitor import Visitor
from streams.kernels import Floats, kernel

REASONS = ("recently_seen", "often_next", "current_interest", "long_term_taste", "popular")
_RECENT, _INTENT, _HMM, _TASTE, _POPULAR = range(len(REASONS))
WEIGHTS = (0.25, 0.45, 0.2, 0.05, 0.05)  # by reason; they sum to 1

TASTE_SHARPNESS = 4.0  # from a predicted label to a logit
_NEVER = -1e30  # the logit of an item that the model does not know


class Blend(NamedTuple):
    """The scores of a shortlist, by place."""

    sources: Floats  # (reasons, places): each source's probability
    scores: Floats  # (places,)


def new_blend(shortlist: Shortlist) -> Blend:
    places = len(shortlist.items)
    return Blend(np.empty((len(REASONS), places), np.float32), np.empty(places, np.float32))


@kernel
def score(model: Parameters, visitor: Visitor, shortlist: Shortlist, out: Blend) -> None:
    """scores = WEIGHTS · sources. The factor models' probabilities are softmaxes over the shortlist."""
    size, sources = shortlist.size[0], out.sources
    known = False
    for place in range(size):
        item = shortlist.items[place]
        sources[_RECENT, place] = shortlist.recency[place]
        if item < 0:
            sources[_INTENT, place] = sources[_TASTE, place] = _NEVER
            sources[_HMM, place] = sources[_POPULAR, place] = 0
            continue
        known = True
        sources[_INTENT, place] = intent_logit(model.intent, visitor.intent, item)
        sources[_TASTE, place] = dot(visitor.taste, model.taste.items[item]) * TASTE_SHARPNESS
        sources[_HMM, place] = dot(visitor.forecast, model.hmm.emissions[item])
        sources[_POPULAR, place] = model.candidates.popularity[item]
    for source in (_INTENT, _TASTE):
        if known:
            softmax(sources[source, :size])
        else:
            sources[source, :size] = 0
    for place in range(size):
        total = 0.0
        for source in range(len(WEIGHTS)):
            total += WEIGHTS[source] * sources[source, place]
        out.scores[place] = min(total, 1.0)


@kernel
def reason_of(blend: Blend, place: int) -> int:
    """Return the source that gave most to a place's score."""
    reason, most = 0, 0.0
    for source in range(len(WEIGHTS)):
        part = WEIGHTS[source] * blend.sources[source, place]
        if part > most:
            reason, most = source, part
    return reason
