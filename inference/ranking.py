"""From views to lists: describe the visitor, gather a shortlist, score it, keep the best."""

from typing import NamedTuple

import numpy as np

from inference.blend import REASONS, Blend, new_blend, reason_of, score
from inference.interests import Interests, new_interests
from inference.model import Model, Parameters, blank_model
from inference.settings import RankingSettings
from inference.shortlist import Shortlist, gather, new_shortlist
from inference.vectors import select_best
from inference.visitor import Visitor, Vocabulary, describe, new_visitor, vocabulary_of
from streams.kernels import Bytes, Floats, Ints, kernel
from streams.texts import Texts
from streams.views import Views

__all__ = ["REASONS", "Lists", "Ranker"]


class Lists(NamedTuple):
    """One list for each view, best first. Beyond a row's size, its cells are zero."""

    items: Ints  # (rows, k): an index into `item_ids`, or ~e for the unknown item of `Views.events[e]`
    scores: Floats  # (rows, k), in [0, 1]
    reasons: Bytes  # (rows, k): an index into REASONS
    sizes: Ints  # (rows,)
    item_ids: Texts


class _Workspace(NamedTuple):
    interests: Interests
    visitor: Visitor
    shortlist: Shortlist
    blend: Blend


class Ranker:
    """A list depends on the model, the settings and its own view alone. For one thread at a time."""

    def __init__(self, model: Model | None, settings: RankingSettings) -> None:
        self._model = model or blank_model()
        self._top_k = settings.top_k
        self._vocabulary = vocabulary_of(self._model)
        parameters, shortlist = self._model.parameters, new_shortlist(settings)
        interests = new_interests(parameters.hmm, settings)
        blend = new_blend(parameters.habits, shortlist)
        self._workspace = _Workspace(interests, new_visitor(parameters), shortlist, blend)

    def rank(self, views: Views) -> Lists:
        shape = len(views.rows), self._top_k
        lists = Lists(
            np.zeros(shape, np.int32),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.uint8),
            np.zeros(shape[0], np.int32),
            self._model.item_ids,
        )
        _rank(self._model.parameters, self._vocabulary, self._workspace, views, lists)
        return lists


@kernel
def _rank(model: Parameters, vocabulary: Vocabulary, workspace: _Workspace, views: Views, out: Lists) -> None:
    interests, visitor, shortlist, blend = workspace
    for row in range(len(views.rows)):
        view, best = views.rows[row], out.items[row]
        describe(model, vocabulary, interests, views, view, visitor)
        gather(model.candidates, vocabulary.items, views, view, visitor, shortlist)
        score(model, visitor, shortlist, blend)
        out.sizes[row] = select_best(blend.scores[: shortlist.size[0]], best)
        for rank in range(out.sizes[row]):
            place = best[rank]
            best[rank] = shortlist.items[place]
            out.scores[row, rank] = blend.scores[place]
            out.reasons[row, rank] = reason_of(blend, place)
