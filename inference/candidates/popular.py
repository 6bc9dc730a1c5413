"""The items with the most events at the end of the training log."""

from inference.shortlist.context import RankingContext, Task
from inference.shortlist.places import add_known
from inference.sources import source_index, value_index
from streams.jit.kernels import step

_SOURCE, _POPULARITY = source_index("popular"), value_index("popularity")


@step
def nominate(context: RankingContext, task: Task) -> None:
    items = context.model.candidates.popular[: task.mode.limits[_SOURCE]]
    add_known(context.shortlist, context.vocabulary, items)


@step
def add_features(context: RankingContext, task: Task) -> None:
    for place in range(context.shortlist.size[0]):
        item = context.shortlist.items[place]
        if item >= 0:
            context.values[_POPULARITY, place] = context.vocabulary.cards[item].popularity
