"""The top items of the HMM states that the visitor is most likely to be in next."""

from inference.shortlist.context import RankingContext, Task
from inference.shortlist.places import add_known
from inference.sources import source_index, value_index
from streams.jit.kernels import step
from streams.jit.vectors import dot, select_best

LEADING_STATES = 3

_SOURCE, _HMM = source_index("likely_interest"), value_index("hmm")


@step
def nominate(context: RankingContext, task: Task) -> None:
    """Share the limit among the leading states by their probabilities."""
    forecast, state_items = context.visitor.forecast, context.model.candidates.state_items
    states = context.best[: select_best(forecast, context.best[:LEADING_STATES])]  # free until selection
    total = 0.0
    for state in states:
        total += forecast[state]
    for state in states:
        count = int(forecast[state] / total * task.mode.limits[_SOURCE])
        add_known(context.shortlist, context.vocabulary, state_items[state, :count])


@step
def add_features(context: RankingContext, task: Task) -> None:
    for place in range(context.shortlist.size[0]):
        item = context.shortlist.items[place]
        if item >= 0:
            context.values[_HMM, place] = dot(context.visitor.forecast, context.model.hmm.emissions[item])
