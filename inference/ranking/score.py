"""The `hmm_mf` scorer: a mixture of each source's probability of the next item."""

import numpy as np

from inference.model.parameters import USUAL_RETURN_SHARE, Candidates, Habits, Parameters
from inference.model.visitor import Visitor, Vocabulary
from inference.shortlist import places as short
from inference.shortlist.places import Shortlist
from inference.sources import MODEL_SOURCES
from streams.jit.kernels import Floats, Record, step
from streams.jit.vectors import dot, softmax
from streams.visitors.views import Views

_SOURCES = len(MODEL_SOURCES)
_RECENT, _INTENT, _HMM, _TASTE, _POPULAR = range(_SOURCES)
WEIGHTS = (0.5, 0.55, 0.2, 0.05, 0.2)  # by reason, where visitors return to items as often as usual

STATE_ITEMS, POPULAR_ITEMS = 24, 10
TASTE_SHARPNESS = 4.0  # from a predicted label to a logit
_NEVER = -1e30  # the logit of an item that the model does not know


def blend_weights(habits: Habits) -> Floats:
    """Return the sources' weights (2, sources): for an item that is new to the visitor, and for a recent one.

    Where visitors seldom return to an item, recency counts for less and recent items are marked down.
    """
    returning = habits.return_share[0] / USUAL_RETURN_SHARE
    for_new = np.array(WEIGHTS, np.float32)
    for_recent = for_new * min(returning, 1)
    for_new[_RECENT] = for_recent[_RECENT] = WEIGHTS[_RECENT] * returning
    weights: Floats = np.stack([for_new, for_recent]) / for_new.sum()
    return weights


@step
def _to_probabilities(logits: Floats, vector: Floats, any_known: bool) -> None:
    """A factor model has no say if it knows none of the visitor's items, or none of the shortlist's."""
    if any_known and dot(vector, vector) > 0:
        softmax(logits)
    else:
        logits[:] = 0


@step
def _part(weights: Floats, sources: Floats, source: int, place: int) -> float:
    return weights[int(sources[_RECENT, place] > 0), source] * sources[source, place]  # type: ignore[no-any-return]


@step
def gather(
    candidates: Candidates,
    vocabulary: Vocabulary,
    views: Views,
    view: Record,
    visitor: Visitor,
    out: Shortlist,
) -> None:
    short.add_recent(out, views, view, visitor)
    short.add_neighbours(out, vocabulary, candidates.neighbours, visitor.recent, 1.0)
    short.add_state_items(out, vocabulary, candidates.state_items, visitor.forecast, STATE_ITEMS)
    short.add_known(out, vocabulary, candidates.popular[:POPULAR_ITEMS])


@step
def model_probabilities(
    model: Parameters, vocabulary: Vocabulary, visitor: Visitor, shortlist: Shortlist, sources: Floats
) -> None:
    """Fill a row for each of MODEL_SOURCES. The factor models' are softmaxes over the shortlist."""
    size = shortlist.size[0]
    any_known = False
    for place in range(size):
        item = shortlist.items[place]
        sources[_RECENT, place] = shortlist.recency[place]
        if item < 0:
            sources[_INTENT, place] = sources[_TASTE, place] = _NEVER
            sources[_HMM, place] = sources[_POPULAR, place] = 0
            continue
        any_known, card = True, vocabulary.cards[item]
        sources[_INTENT, place] = dot(visitor.intent, model.intent.targets[item]) + card.bias
        sources[_TASTE, place] = dot(visitor.taste, model.taste.items[item]) * TASTE_SHARPNESS
        sources[_HMM, place] = dot(visitor.forecast, model.hmm.emissions[item])
        sources[_POPULAR, place] = card.popularity
    _to_probabilities(sources[_INTENT, :size], visitor.intent, any_known)
    _to_probabilities(sources[_TASTE, :size], visitor.taste, any_known)


@step
def score(weights: Floats, sources: Floats, scores: Floats) -> None:
    """scores = weights · sources."""
    for place in range(len(scores)):
        total = 0.0
        for source in range(_SOURCES):
            total += _part(weights, sources, source, place)
        scores[place] = min(total, 1.0)


@step
def reason_of(weights: Floats, sources: Floats, place: int) -> int:
    """Return the source that gave most to a place's score."""
    reason = 0
    for source in range(1, _SOURCES):
        if _part(weights, sources, source, place) > _part(weights, sources, reason, place):
            reason = source
    return reason
