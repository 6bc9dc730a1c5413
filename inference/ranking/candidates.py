"""The candidates stage: the sources fill the shortlist, before and after the filter."""

from inference.model.mlp import padded
from inference.model.visitor import describe
from inference.ranking.source_chain import chain
from inference.shortlist import coverage, places
from inference.shortlist.context import RankingContext, Task
from inference.shortlist.filter import bar_excluded
from inference.shortlist.live_items import link_all
from inference.sources import SourceKind
from streams.jit.hash_table import find
from streams.jit.kernels import step
from streams.jit.vectors import clear_columns

_nominate_trained = chain("nominate", SourceKind.TRAINED)
_nominate_live = chain("nominate", SourceKind.LIVE)
_nominate_from_catalog = chain("nominate", SourceKind.CATALOG)


@step
def gather_candidates(context: RankingContext, task: Task) -> None:
    view, erased = task.view_row, find(context.erased, task.view_row.user) >= 0
    describe(
        context.model, context.vocabulary, context.hmm_filter, context.views, view, context.visitor, erased
    )
    clear_columns(context.values, padded(context.shortlist.size[0]))
    coverage.update(context, context.coverage[0])
    places.empty(context.shortlist)
    bar_excluded(context, task)
    _nominate_trained(context, task)
    if task.mode.uses_signals:
        link_all(context)
    _nominate_live(context, task)


@step
def add_from_catalog(context: RankingContext, task: Task) -> None:
    """Run the sources that need the filter's results, the last of which fills the list."""
    context.shortlist.limit[0] = places.PLACES
    _nominate_from_catalog(context, task)
