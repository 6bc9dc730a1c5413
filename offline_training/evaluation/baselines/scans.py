"""Baselines that use one part of the model alone (the HMM, intent or taste) to score all its items."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from inference.model.hmm_filter import HmmFilter, new_hmm_filter
from inference.model.parameters import Model, Parameters
from inference.model.visitor import Visitor, Vocabulary, describe, new_visitor, vocabulary_of
from inference.settings import RankingSettings
from offline_training.evaluation.baselines.counting import finish
from offline_training.evaluation.baselines.tuning import Entry
from offline_training.evaluation.cases import Cases
from offline_training.evaluation.timeline import NONE, Timeline, numbers_of
from streams.jit.kernels import Floats, Ints, kernel
from streams.jit.strings import keys_of
from streams.jit.vectors import copy, select_best
from streams.visitors.views import Views

START_EVENTS = 5
_SCORES_AT_ONCE = 1 << 23


class _Queries(NamedTuple):
    """The visitor's vector in each part of the model, for each view."""

    forecasts: Floats  # (views, states)
    intents: Floats  # (views, intent factors)
    tastes: Floats  # (views, taste factors)


def full_scan(queries: Floats, vectors: Floats, biases: Floats | float, size: int) -> Ints:
    """List the rows of `vectors` (items, n) with the highest query · vector + bias, for each of `queries`."""
    lists = np.full((len(queries), size), NONE, np.int32)
    step = max(_SCORES_AT_ONCE // len(vectors), 1)
    for start in range(0, len(queries), step):
        for scores, out in zip(
            queries[start : start + step] @ vectors.T + biases, lists[start:], strict=False
        ):
            select_best(scores, out)
    return lists


@kernel
def _describe_all(
    model: Parameters,
    vocabulary: Vocabulary,
    interests: HmmFilter,
    views: Views,
    visitor: Visitor,
    out: _Queries,
) -> None:
    for row in range(len(views.rows)):
        describe(model, vocabulary, interests, views, views.rows[row], visitor)
        copy(out.forecasts[row], visitor.forecast)
        copy(out.intents[row], visitor.intent)
        copy(out.tastes[row], visitor.taste)


def _described(model: Model, settings: RankingSettings, batches: Sequence[Views]) -> _Queries:
    parameters, vocabulary = model.parameters, vocabulary_of(model)
    interests, visitor = new_hmm_filter(parameters.hmm, settings), new_visitor(parameters)
    sizes, parts = (len(visitor.forecast), len(visitor.intent), len(visitor.taste)), []
    for views in batches:
        parts.append(_Queries(*(np.empty((len(views.rows), size), np.float32) for size in sizes)))
        _describe_all(parameters, vocabulary, interests, views, visitor, parts[-1])
    return _Queries(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def model_entries(
    model: Model, timeline: Timeline, cases: Cases, batches: Sequence[Views], cutoff: int
) -> Iterator[Entry]:
    """Yield each part's lists. `batches` hold one view for each case."""
    parameters = model.parameters
    numbers = np.append(numbers_of(timeline, keys_of(model.item_ids)), NONE).astype(np.int32)

    def entry_of(name: str, queries: Floats, vectors: Floats, biases: Floats | float = 0.0) -> Entry:
        lists = numbers[full_scan(queries, vectors, biases, cutoff + 1)]
        return Entry(name, False, {}, finish(timeline, cases, lists, lists))

    forecasts, intents, tastes = _described(model, RankingSettings(), batches)
    yield entry_of("HMM alone", forecasts, parameters.hmm.emissions)
    for name, settings in {
        "HMM, decoded state": RankingSettings(hmm_inference="decoded"),
        "HMM, start from pi": RankingSettings(hmm_min_events=START_EVENTS),
    }.items():
        yield entry_of(name, _described(model, settings, batches).forecasts, parameters.hmm.emissions)
    yield entry_of("MF alone, intent", intents, parameters.intent.targets, parameters.intent.biases)
    yield entry_of("MF alone, visitor factors", tastes, parameters.taste.items)
