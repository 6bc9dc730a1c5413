"""For each view: learn from its event, gather a shortlist, score it, and keep the best allowed."""

from typing import NamedTuple

from inference import blend, content, coverage, filling, inputs, live, rules
from inference.asks import Asks
from inference.features import POPULAR, TRENDING
from inference.filling import Reserve
from inference.interests import Interests
from inference.live import Scene
from inference.lookahead import look_ahead
from inference.network import forward, padded
from inference.reasons import cold_parts, event_behind, explain, truthful
from inference.rules import Verdicts
from inference.shortlist import PLACES
from inference.trace import Examples, record
from inference.vectors import clear_columns, softmax
from inference.visitor import describe
from streams.kernels import Bytes, Floats, Ints, Longs, Record, Records, kernel, step
from streams.lookup import find
from streams.references import by_address
from streams.signals import NO_SLOT, TEXT_BYTES, is_stale, learn
from streams.texts import NO_KEY, Texts
from streams.touches import Touches
from streams.views import Views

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


class Lesson(NamedTuple):
    """What the views of a batch teach, each with its partition of the events topic."""

    touches: Touches
    partitions: Ints


class Workspace(NamedTuple):
    fitted: bool
    interests: Interests
    blend_weights: Floats
    verdicts: Verdicts
    coverage: Records  # COVERAGE (1,)
    reserve: Reserve
    units: Floats  # (HIDDEN, places)
    scores: Floats  # (places,)
    best: Ints  # (MAX_TOP_K,)
    slopes: Floats  # (5, inputs), for `explain`


class Job(NamedTuple):
    """Lists are made if `lists` has rows. Otherwise the rows with a key in `next_items` are traced."""

    views: Views
    lesson: Lesson
    asks: Asks
    words: Longs  # as from `query_terms`, if there is a catalogue
    lists: Lists
    next_items: Longs
    examples: Examples


@step
def _note(
    scene: Scene, verdicts: Verdicts, views: Views, view: Record, place: int, out: Lists, row: int, rank: int
) -> None:
    """Note the rest of what a list says of the item at a place, once its reason is known."""
    shortlist, name = scene.shortlist, out.names[row, rank]
    out.reasons[row, rank] = truthful(scene, view, place, out.reasons[row, rank])
    if verdicts.reasons[place] != rules.BY_SOURCE:
        out.reasons[row, rank] = verdicts.reasons[place]
    out.keys[row, rank] = shortlist.keys[place]
    out.behind[row, rank] = event_behind(scene, views, view, place, out.reasons[row, rank])
    if shortlist.items[place] >= 0:
        card = scene.vocabulary.cards[shortlist.items[place]]
        name[0], name[1], name[2] = IN_MODEL, card.id_start, card.id_end
    elif verdicts.rows[place] >= 0:
        listed = scene.shelves.items[verdicts.rows[place]]
        name[0], name[1], name[2] = IN_CATALOG, listed.text_at, listed.text_at + listed.id_size
    elif shortlist.events[place] >= 0:
        event = views.events[shortlist.events[place]]
        name[0], name[1], name[2] = IN_VIEWS, event.item_at, event.item_at + event.item_size
    else:
        known = scene.signals.items[shortlist.slots[place]]
        name[0], name[1] = IN_SIGNALS, known.text_at % TEXT_BYTES
        name[2] = name[1] + known.text_size


@kernel
def run_job(whole_scene: Scene, whole_workspace: Workspace, whole_job: Job) -> None:
    """Every path shares this loop, so the ranker is fitted on the very inputs that it will be given."""
    scene, workspace, job = by_address(whole_scene), by_address(whole_workspace), by_address(whole_job)
    views, out, shortlist, verdicts = job.views, job.lists, scene.shortlist, workspace.verdicts
    for row in range(len(views.rows)):
        view, ask = views.rows[row], job.asks.rows[min(row, len(job.asks.rows) - 1)]
        look_ahead(scene, views, row)
        if workspace.fitted:
            touch = job.lesson.touches.rows[row]
            slot = learn(scene.signals, job.lesson.partitions[row], touch, job.lesson.touches.text)
            stale = is_stale(scene.signals.state[0], touch.time_ms)  # then it moves no portrait
            live.follow(scene, views, view, NO_SLOT if stale else slot)
        if not len(out.sizes) and job.next_items[view.row] == NO_KEY:
            continue

        erased = find(scene.erased, view.user) >= 0
        describe(scene.model, scene.vocabulary, workspace.interests, views, view, scene.visitor, erased)
        clear_columns(scene.values, padded(shortlist.size[0]))
        coverage.update(scene, workspace.coverage[0])
        rules.begin(scene, verdicts, views, view, job.asks, ask)
        if workspace.fitted:
            live.gather(scene, views, view)
            live.add_trending(scene)
            live.add_paired(scene, views, view)
        else:
            blend.gather(scene.model.candidates, scene.vocabulary, views, view, scene.visitor, shortlist)
        shortlist.size[1] = PLACES
        rules.judge(scene, verdicts, ask)
        if len(job.words):
            content.add_chosen(scene, verdicts, job.asks, ask)
            content.add_new_products(scene, verdicts, views, view, ask)
            content.add_matches(scene, verdicts, ask, job.words[row])
        filling.fill_up(scene, verdicts, workspace.reserve, views, view, ask, workspace.fitted)

        scores = workspace.scores[: shortlist.size[0]]
        if not len(scores):
            continue
        blend.model_probabilities(scene.model, scene.vocabulary, scene.visitor, shortlist, scene.values)
        if workspace.fitted:
            inputs.add_live_values(scene)
            inputs.describe_moment(scene, views, view, inputs.add_own_values(scene, views, view))
            inputs.finish(scene)
            if not len(out.sizes):
                record(scene, view.user, job.next_items[view.row], job.examples)
                continue
        cold = view.start == view.end  # the network was never fitted to a visitor with no events
        if workspace.fitted and cold:
            for place in range(len(scores)):
                scores[place] = min(sum(cold_parts(scene, place)), 1)
        elif workspace.fitted:
            forward(
                scene.model.network,
                scene.inputs,
                scene.moment,
                workspace.units,
                workspace.scores,
                len(scores),
            )
            softmax(scores)
        else:
            blend.score(workspace.blend_weights, scene.values, scores)

        best = workspace.best[: rules.choose(scene, verdicts, ask, scores, workspace.best)]
        if workspace.fitted and not cold:
            explain(scene, workspace.units, best, workspace.slopes, out.reasons[row])
        out.sizes[row] = len(best)
        for rank, place in enumerate(best):
            if not workspace.fitted:
                out.reasons[row, rank] = blend.reason_of(workspace.blend_weights, scene.values, place)
            elif cold:
                trending, popular = cold_parts(scene, place)
                out.reasons[row, rank] = TRENDING if trending > popular else POPULAR
            out.scores[row, rank] = scores[place]
            _note(scene, verdicts, views, view, place, out, row, rank)
