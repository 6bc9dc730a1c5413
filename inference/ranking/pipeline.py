"""For each view: learn from its event, gather a shortlist, score it, and keep the best allowed."""

from typing import NamedTuple

from inference.candidates import in_catalog as filling
from inference.candidates import new_similar as content
from inference.candidates.in_catalog import Reserve
from inference.model.hmm_filter import HmmFilter
from inference.model.mlp import forward, padded
from inference.model.visitor import describe
from inference.ranking import features as inputs
from inference.ranking import score as blend
from inference.ranking.examples import Examples, record
from inference.ranking.explain import cold_parts, event_behind, explain, truthful
from inference.ranking.lookahead import look_ahead
from inference.requests import RequestBatch
from inference.shortlist import context as live
from inference.shortlist import coverage
from inference.shortlist import filter as rules
from inference.shortlist.context import RankingContext
from inference.shortlist.filter import FilterState
from inference.shortlist.places import PLACES
from inference.sources import POPULAR, TRENDING
from streams.jit.by_reference import by_address
from streams.jit.hash_table import find
from streams.jit.kernels import Bytes, Floats, Ints, Longs, Record, Records, kernel, step
from streams.jit.strings import NO_KEY, Texts
from streams.jit.vectors import clear_columns, softmax
from streams.signals.counters import NO_SLOT, TEXT_BYTES, is_stale, learn
from streams.signals.updates import SignalUpdates
from streams.visitors.views import Views

IN_MODEL, IN_VIEWS, IN_SIGNALS, IN_CATALOG = range(4)


class Lists(NamedTuple):
    """One list for each view, best first. Beyond a row's size, its cells are zero."""

    keys: Longs  # (rows, k)
    scores: Floats  # (rows, k), in [0, 1]
    reasons: Bytes  # (rows, k): an index into REASONS
    behind: Ints  # (rows, k): the event of the views that the reason is about, or -1
    sizes: Ints  # (rows,)
    names: Ints  # (rows, k, 3): the text that holds the item's id (IN_MODEL and so on), its start and its end
    item_ids: Texts  # the model's
    live_text: Bytes  # good until the signals have learned another batch
    catalog_text: Bytes


class UpdateBatch(NamedTuple):
    """What the views of a batch teach, each with its partition of the events topic."""

    touches: SignalUpdates
    partitions: Ints


class Workspace(NamedTuple):
    fitted: bool
    interests: HmmFilter
    blend_weights: Floats
    verdicts: FilterState
    coverage: Records  # COVERAGE (1,)
    reserve: Reserve
    units: Floats  # (HIDDEN, places)
    scores: Floats  # (places,)
    best: Ints  # (MAX_TOP_K,)
    slopes: Floats  # (5, inputs), for `explain`


class Job(NamedTuple):
    """Lists are made if `lists` has rows. Otherwise the rows with a key in `next_items` are traced."""

    views: Views
    updates: UpdateBatch
    requests: RequestBatch
    words: Longs  # as from `query_terms`, if there is a catalogue
    lists: Lists
    next_items: Longs
    examples: Examples


@step
def _note(
    context: RankingContext,
    verdicts: FilterState,
    views: Views,
    view: Record,
    place: int,
    out: Lists,
    row: int,
    rank: int,
) -> None:
    """Note the rest of what a list says of the item at a place, once its reason is known."""
    shortlist, name = context.shortlist, out.names[row, rank]
    out.reasons[row, rank] = truthful(context, view, place, out.reasons[row, rank])
    if verdicts.reasons[place] != rules.BY_SOURCE:
        out.reasons[row, rank] = verdicts.reasons[place]
    out.keys[row, rank] = shortlist.keys[place]
    out.behind[row, rank] = event_behind(context, views, view, place, out.reasons[row, rank])
    if shortlist.items[place] >= 0:
        card = context.vocabulary.cards[shortlist.items[place]]
        name[0], name[1], name[2] = IN_MODEL, card.id_start, card.id_end
    elif verdicts.rows[place] >= 0:
        listed = context.catalog.items[verdicts.rows[place]]
        name[0], name[1], name[2] = IN_CATALOG, listed.text_at, listed.text_at + listed.id_size
    elif shortlist.events[place] >= 0:
        event = views.events[shortlist.events[place]]
        name[0], name[1], name[2] = IN_VIEWS, event.item_at, event.item_at + event.item_size
    else:
        known = context.signals.items[shortlist.slots[place]]
        name[0], name[1] = IN_SIGNALS, known.text_at % TEXT_BYTES
        name[2] = name[1] + known.text_size


@kernel
def run_job(whole_context: RankingContext, whole_workspace: Workspace, whole_job: Job) -> None:
    """Every path shares this loop, so the ranker is fitted on the very inputs that it will be given."""
    context, workspace, job = by_address(whole_context), by_address(whole_workspace), by_address(whole_job)
    views, out, shortlist, verdicts = job.views, job.lists, context.shortlist, workspace.verdicts
    for row in range(len(views.rows)):
        view, request = views.rows[row], job.requests.rows[min(row, len(job.requests.rows) - 1)]
        look_ahead(context, views, row)
        if workspace.fitted:
            touch = job.updates.touches.rows[row]
            slot = learn(context.signals, job.updates.partitions[row], touch, job.updates.touches.text)
            stale = is_stale(context.signals.state[0], touch.time_ms)  # then it moves no portrait
            live.follow(context, views, view, NO_SLOT if stale else slot)
        if not len(out.sizes) and job.next_items[view.row] == NO_KEY:
            continue

        erased = find(context.erased, view.user) >= 0
        describe(context.model, context.vocabulary, workspace.interests, views, view, context.visitor, erased)
        clear_columns(context.values, padded(shortlist.size[0]))
        coverage.update(context, workspace.coverage[0])
        rules.begin(context, verdicts, views, view, job.requests, request)
        if workspace.fitted:
            live.gather(context, views, view)
            live.add_trending(context)
            live.add_paired(context, views, view)
        else:
            blend.gather(
                context.model.candidates, context.vocabulary, views, view, context.visitor, shortlist
            )
        shortlist.size[1] = PLACES
        rules.judge(context, verdicts, request)
        if len(job.words):
            content.add_chosen(context, verdicts, job.requests, request)
            content.add_new_products(context, verdicts, views, view, request)
            content.add_matches(context, verdicts, request, job.words[row])
        filling.fill_up(context, verdicts, workspace.reserve, views, view, request, workspace.fitted)

        scores = workspace.scores[: shortlist.size[0]]
        if not len(scores):
            continue
        blend.model_probabilities(
            context.model, context.vocabulary, context.visitor, shortlist, context.values
        )
        if workspace.fitted:
            inputs.add_live_values(context)
            inputs.describe_moment(context, views, view, inputs.add_own_values(context, views, view))
            inputs.finish(context)
            if not len(out.sizes):
                record(context, view.user, job.next_items[view.row], job.examples)
                continue
        cold = view.start == view.end  # the network was never fitted to a visitor with no events
        if workspace.fitted and cold:
            for place in range(len(scores)):
                scores[place] = min(sum(cold_parts(context, place)), 1)
        elif workspace.fitted:
            forward(
                context.model.network,
                context.inputs,
                context.moment,
                workspace.units,
                workspace.scores,
                len(scores),
            )
            softmax(scores)
        else:
            blend.score(workspace.blend_weights, context.values, scores)

        best = workspace.best[: rules.choose(context, verdicts, request, scores, workspace.best)]
        if workspace.fitted and not cold:
            explain(context, workspace.units, best, workspace.slopes, out.reasons[row])
        out.sizes[row] = len(best)
        for rank, place in enumerate(best):
            if not workspace.fitted:
                out.reasons[row, rank] = blend.reason_of(workspace.blend_weights, context.values, place)
            elif cold:
                trending, popular = cold_parts(context, place)
                out.reasons[row, rank] = TRENDING if trending > popular else POPULAR
            out.scores[row, rank] = scores[place]
            _note(context, verdicts, views, view, place, out, row, rank)
