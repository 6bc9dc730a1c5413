"""How well the other sources' candidates match the visitor's taste factors."""

from inference.candidates._factors import UNKNOWN_LOGIT, to_probabilities
from inference.shortlist.context import RankingContext, Task
from inference.sources import value_index
from streams.jit.kernels import step
from streams.jit.vectors import dot

TASTE_SHARPNESS = 4.0  # from a predicted label to a logit

_TASTE = value_index("taste")


@step
def add_features(context: RankingContext, task: Task) -> None:
    logits, taste, any_known = (
        context.values[_TASTE, : context.shortlist.size[0]],
        context.visitor.taste,
        False,
    )
    for place in range(len(logits)):
        item, logits[place] = context.shortlist.items[place], UNKNOWN_LOGIT
        if item >= 0:
            logits[place], any_known = dot(taste, context.model.taste.items[item]) * TASTE_SHARPNESS, True
    to_probabilities(logits, taste, any_known)
