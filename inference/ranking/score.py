"""The score stage: a number from 0 to 1 for each candidate, by the MLP or by the mode's fixed weights."""

from inference.model.mlp import forward
from inference.shortlist.context import RankingContext, Task
from inference.sources import value_index
from streams.jit.kernels import Record, step
from streams.jit.vectors import softmax

_RECENCY = value_index("recency")


@step
def weighted_term(context: RankingContext, mode: Record, term: int, place: int) -> float:
    weight = mode.term_weights[int(context.values[_RECENCY, place] > 0), term]
    return weight * context.values[mode.term_features[term], place]  # type: ignore[no-any-return]


@step
def score_candidates(context: RankingContext, task: Task) -> None:
    size = context.shortlist.size[0]
    if task.mode.uses_mlp:
        forward(
            context.model.network, context.inputs, context.context_inputs, context.units, context.scores, size
        )
        softmax(context.scores[:size])
        return
    for place in range(size):
        total = 0.0
        for term in range(task.mode.term_count):
            total += weighted_term(context, task.mode, term, place)
        context.scores[place] = min(total, 1.0)
