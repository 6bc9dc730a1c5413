"""The stages in order. The topic, HTTP, `replay`, `evaluate` and training all run this one loop."""

from typing import NamedTuple

from inference.ranking.candidates import add_from_catalog, gather_candidates
from inference.ranking.examples import Examples, record
from inference.ranking.explain import explain_list
from inference.ranking.features import compute_features
from inference.ranking.learn import UpdateBatch, count_update, update_embeddings
from inference.ranking.lists import Lists, store_list
from inference.ranking.lookahead import look_ahead
from inference.ranking.modes import COLD, KNOWN
from inference.ranking.score import score_candidates
from inference.ranking.select import select_list
from inference.shortlist.context import RankingContext, Task
from inference.shortlist.filter import filter_candidates
from streams.jit.by_reference import by_address
from streams.jit.kernels import Longs, Records, kernel
from streams.jit.strings import NO_KEY
from streams.signals.counters import NO_SLOT


class Job(NamedTuple):
    """What to do with each view of the context."""

    modes: Records  # MODE, by KNOWN and COLD
    batch: UpdateBatch  # empty if there is nothing to learn
    words: Longs  # of the visitors' searches: a row for each view, or one for all
    lists: Lists  # empty if none is wanted
    next_items: Longs  # with no lists, by batch row: the item of a training example to record, or NO_KEY
    examples: Examples


@kernel
def run_job(whole_context: RankingContext, whole_job: Job) -> None:
    """Learn from a row and then rank it, so that a list depends on earlier rows only, at any batch size."""
    context, job = by_address(whole_context), by_address(whole_job)
    requests, lists = context.requests.rows, job.lists
    for row in range(len(context.views.rows)):
        view = context.views.rows[row]
        mode = job.modes[COLD if view.start == view.end else KNOWN]
        task = Task(
            view, requests[min(row, len(requests) - 1)], mode, job.words[min(row, len(job.words) - 1)]
        )
        look_ahead(context, row)
        if mode.uses_signals:
            clicked = count_update(context.signals, job.batch, row) if len(job.batch.partitions) else NO_SLOT
            update_embeddings(context, view, clicked)
        if not len(lists.sizes) and job.next_items[view.row] == NO_KEY:
            continue

        gather_candidates(context, task)
        filter_candidates(context, task)
        add_from_catalog(context, task)
        if not context.shortlist.size[0]:
            continue
        compute_features(context, task)
        if not len(lists.sizes):
            record(context, view.user, job.next_items[view.row], job.examples)
            continue
        score_candidates(context, task)
        best = context.best[: select_list(context, task)]
        explain_list(context, task, best, lists.reasons[row], lists.behind[row])
        store_list(context, best, lists, row)
