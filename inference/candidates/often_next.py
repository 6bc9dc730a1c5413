"""Items that the intent factors expect after the visitor's latest ones."""

from inference.candidates._factors import UNKNOWN_LOGIT, to_probabilities
from inference.shortlist.context import RankingContext, Task
from inference.shortlist.places import add_known
from inference.sources import source_index, value_index
from streams.jit.kernels import step
from streams.jit.vectors import dot

NEIGHBOURS = (40, 16, 8)  # of the newest three known items, at a limit of 40; other limits scale them

_SOURCE, _INTENT = source_index("often_next"), value_index("intent")


@step
def nominate(context: RankingContext, task: Task) -> None:
    taken, previous = 0, -1
    for item in context.visitor.recent[::-1]:
        if item >= 0 and item != previous and taken < len(NEIGHBOURS):
            count = NEIGHBOURS[taken] * task.mode.limits[_SOURCE] // NEIGHBOURS[0]
            add_known(
                context.shortlist, context.vocabulary, context.model.candidates.neighbours[item, :count]
            )
            taken, previous = taken + 1, item


@step
def add_features(context: RankingContext, task: Task) -> None:
    logits, intent, any_known = (
        context.values[_INTENT, : context.shortlist.size[0]],
        context.visitor.intent,
        False,
    )
    for place in range(len(logits)):
        item, logits[place] = context.shortlist.items[place], UNKNOWN_LOGIT
        if item >= 0:
            logits[place] = (
                dot(intent, context.model.intent.targets[item]) + context.vocabulary.cards[item].bias
            )
            any_known = True
    to_probabilities(logits, intent, any_known)
