"""Runs the baselines that need no model, each tuned on the last part of the training events."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from inference.rank_metrics import reciprocal_ranks
from offline_training.evaluation.baselines.counting import finish, popularity, recently_viewed, trending
from offline_training.evaluation.baselines.neighbours import (
    basket_knn,
    baskets_of,
    item_knn,
    sequential_rules,
)
from offline_training.evaluation.cases import Cases, cases_of, targets_of
from offline_training.evaluation.timeline import Timeline
from streams.jit.kernels import Ints

TRIAL_SHARE = 0.1  # settings are tuned on this last share of the training events
TRIAL_LISTS = 1500

Choices = Mapping[str, Sequence[float]]  # a search starts from each setting's first value
_HOURS = (48, 0.5, 2, 8, 336, 2400, 24_000)
_REPEAT_WEIGHTS = (
    1,
    0.01,
    4,
)  # on some sites visitors never go back to an item, and on others they mostly do
_USER_KNN: Choices = {"repeat_weight": _REPEAT_WEIGHTS, "neighbours": (100, 20, 500)}
_STAN: Choices = {
    "age_decay_hours": _HOURS,
    "query_decay": (0.75, 0.25, 1.5, 5),
    "repeat_weight": _REPEAT_WEIGHTS,
    "position_decay": (3, 1, 10),
    "neighbours": (500, 100),
}


class Entry(NamedTuple):
    """One method's lists for the cases."""

    name: str
    live: bool  # whether it keeps learning from other visitors after training
    settings: dict[str, float]
    lists: Ints  # (cases, cut-off)


def search(score: Callable[..., float], choices: Choices) -> dict[str, float]:
    """Maximise `score(**settings)` by coordinate search: one pass, one setting at a time."""
    score = cache(score)
    best = {name: values[0] for name, values in choices.items()}
    for name, values in choices.items():
        best = max((best | {name: value} for value in values), key=lambda settings: score(**settings))
    return best


def baseline_entries(timeline: Timeline, cases: Cases, cutoff: int, seed: int) -> Iterator[Entry]:
    """Yield each baseline's lists. Short lists are filled from trending if it is live, else popularity."""
    trial = cases_of(timeline, int(cases.split * (1 - TRIAL_SHARE)), cases.split, TRIAL_LISTS, seed)
    size = cutoff + 1  # the event's own item may be among them

    def entry_of(name: str, live: bool, method: Callable[..., Ints], choices: Choices) -> Entry:
        trial_fallback, fallback = fallbacks[live]

        def score(**settings: float) -> float:
            lists = finish(timeline, trial, method(trial, size, **settings), trial_fallback)
            return float(reciprocal_ranks(lists, targets_of(timeline, trial.events)).sum())

        best = search(score, choices)
        return Entry(name, live, best, finish(timeline, cases, method(cases, size, **best), fallback))

    popular = [popularity(timeline, part, size) for part in (trial, cases)]
    fallbacks = {False: popular, True: popular}
    yield entry_of("popularity", False, partial(popularity, timeline), {})
    yield (trend := entry_of("trending", True, partial(trending, timeline), {"half_life_hours": _HOURS}))
    fallbacks[True] = [trending(timeline, part, size, **trend.settings) for part in (trial, cases)]
    yield entry_of("recently viewed", True, partial(recently_viewed, timeline), {})
    yield entry_of("sequential rules", True, partial(sequential_rules, timeline), {"half_life_hours": _HOURS})
    sessions, visitors = baskets_of(timeline, timeline.sessions), baskets_of(timeline, timeline.visitors)
    yield entry_of("item-kNN", True, partial(item_knn, timeline, sessions), {"damping": (0.5, 0.25, 0)})
    yield entry_of("user-kNN", True, partial(basket_knn, timeline, visitors, True), _USER_KNN)
    yield entry_of("STAN, frozen", False, partial(basket_knn, timeline, sessions, False), _STAN)
    yield entry_of("STAN, live", True, partial(basket_knn, timeline, sessions, True), _STAN)
