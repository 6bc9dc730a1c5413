"""From views to lists: learn from the event, gather a shortlist, score it, keep the best."""

from typing import NamedTuple

import numpy as np

from inference import blend, inputs, live
from inference.blend import Blend
from inference.features import FEATURES, INPUTS, MOMENT, SOURCES
from inference.interests import Interests, new_interests
from inference.live import Scene
from inference.model import Model, blank_model
from inference.network import HIDDEN, forward, padded
from inference.online import PORTRAYED_EVENTS, new_online
from inference.reasons import explain
from inference.settings import RankingSettings
from inference.shortlist import new_shortlist
from inference.trace import Examples, new_examples, record
from inference.vectors import select_best, softmax
from inference.visitor import describe, new_visitor, vocabulary_of
from streams.kernels import Bytes, Floats, Ints, Longs, Records, kernel, step
from streams.signals import TEXT_BYTES, Signals, learn, new_signals
from streams.texts import NO_KEY, Texts
from streams.touches import Touches, touches_of
from streams.views import Views

REASONS = SOURCES
IN_MODEL, IN_VIEWS, IN_SIGNALS = range(3)


class Lists(NamedTuple):
    """One list for each view, best first. Beyond a row's size, its cells are zero."""

    keys: Longs  # (rows, k)
    scores: Floats  # (rows, k), in [0, 1]
    reasons: Bytes  # (rows, k): an index into REASONS
    sizes: Ints  # (rows,)
    names: Ints  # (rows, k, 3): the text that holds the item's id (IN_MODEL and so on), its start and its end
    item_ids: Texts  # the model's
    live_text: Bytes  # good until the signals have learned another batch


class Lesson(NamedTuple):
    """What the views of a batch teach, each with its partition of the events topic."""

    touches: Touches
    partitions: Ints


class Workspace(NamedTuple):
    interests: Interests
    blend: Blend
    units: Floats  # (HIDDEN, places)
    logits: Floats  # (places,)
    best: Ints  # (k,)
    slopes: Floats  # (5, inputs), for `explain`


class Ranker:
    """A list depends on the model, the settings, its own view and the touches before it.

    `signals` outlive a ranker, and are used by one thread at a time.
    """

    def __init__(
        self, model: Model | None, settings: RankingSettings, signals: Signals | None = None
    ) -> None:
        self._model = model or blank_model()
        self._fitted = settings.ranking == "fitted"
        self._no_examples = new_examples(0)
        signals = new_signals() if signals is None else signals
        parameters, shortlist = self._model.parameters, new_shortlist(settings)
        places = padded(len(shortlist.keys))

        def floats(*shape: int) -> Floats:
            return np.zeros(shape, np.float32)

        self.scene = Scene(
            *(parameters, vocabulary_of(self._model), signals, new_online(parameters, signals)),
            *(new_visitor(parameters), shortlist, np.empty(PORTRAYED_EVENTS, np.int32)),
            *(floats(len(FEATURES), places), floats(INPUTS, places), floats(MOMENT)),
        )
        self._workspace = Workspace(
            *(new_interests(parameters.hmm, settings), blend.new_blend(parameters.habits, shortlist)),
            *(floats(HIDDEN, places), floats(places), np.empty(settings.top_k, np.int32), floats(5, INPUTS)),
        )

    def lesson(self, views: Views, seq: Longs | None = None, partitions: Ints | None = None) -> Lesson:
        """`seq` and `partitions` go by the rows of the batch. Without them, batches are one log in order."""
        rows = views.rows["row"]
        if seq is None or partitions is None:
            size = int(rows.max(initial=0)) + 1
            seq, partitions = np.arange(size) + self.scene.signals.marks[0] + 1, np.zeros(size, np.int32)
        return Lesson(touches_of(views, seq, self._model.parameters.feedback), partitions[rows])

    def learn(self, views: Views) -> None:
        """Learn from the views as `rank` would, and make no lists."""
        if self._fitted:
            self.trace(views, np.zeros(views.rows["row"].max(initial=0) + 1, np.int64), self._no_examples)

    def trace(self, views: Views, next_items: Longs, out: Examples) -> None:
        """Learn, and record the lists of the batch rows that have a key in `next_items`."""
        _run(self.scene, self._workspace, views, self.lesson(views), self._blank_lists(0), next_items, out)

    def rank(self, views: Views, lesson: Lesson | None = None) -> Lists:
        lists, lesson = self._blank_lists(len(views.rows)), lesson or self.lesson(views)
        if self._fitted:
            _run(self.scene, self._workspace, views, lesson, lists, np.empty(0, np.int64), self._no_examples)
        else:
            _rank_hmm_mf(self.scene, self._workspace, views, lists)
        return lists

    def _blank_lists(self, rows: int) -> Lists:
        shape = rows, len(self._workspace.best)
        return Lists(
            *(np.zeros(shape, np.int64), np.zeros(shape, np.float32), np.zeros(shape, np.uint8)),
            *(np.zeros(rows, np.int32), np.zeros((*shape, 3), np.int32)),
            *(self._model.item_ids, self.scene.signals.text),
        )


@step
def _keep_best(scene: Scene, events: Records, scores: Floats, best: Ints, row: int, out: Lists) -> None:
    shortlist = scene.shortlist
    out.sizes[row] = select_best(scores, best)
    for rank in range(out.sizes[row]):
        place, name = best[rank], out.names[row, rank]
        out.keys[row, rank], out.scores[row, rank] = shortlist.keys[place], scores[place]
        item = shortlist.items[place]
        if item >= 0:
            name[0], name[1], name[2] = IN_MODEL, out.item_ids.offsets[item], out.item_ids.offsets[item + 1]
        elif shortlist.events[place] >= 0:
            event = events[shortlist.events[place]]
            name[0], name[1], name[2] = IN_VIEWS, event.item_at, event.item_at + event.item_size
        else:
            known = scene.signals.items[shortlist.slots[place]]
            name[0], name[1] = IN_SIGNALS, known.text_at % TEXT_BYTES
            name[2] = name[1] + known.text_size


@kernel
def _run(
    scene: Scene,
    workspace: Workspace,
    views: Views,
    lesson: Lesson,
    out: Lists,
    next_items: Longs,
    examples: Examples,
) -> None:
    """Serving and training share this loop, so the ranker is fitted on the very inputs it will be given."""
    for row in range(len(views.rows)):
        view = views.rows[row]
        slot = learn(scene.signals, lesson.partitions[row], lesson.touches.rows[row], lesson.touches.text)
        live.follow(scene, views, view, slot)
        if not len(out.sizes) and next_items[view.row] == NO_KEY:
            continue
        describe(scene.model, scene.vocabulary, workspace.interests, views, view, scene.visitor)
        live.gather(scene, views, view)
        live.add_trending(scene)
        live.add_paired(scene, views, view)
        live.fill_up(scene, views, view)
        blend.model_probabilities(scene.model, scene.visitor, scene.shortlist, scene.values)
        inputs.add_live_values(scene)
        inputs.describe_moment(scene, views, view, inputs.add_own_values(scene, views, view))
        inputs.finish(scene)
        size, units, logits = scene.shortlist.size[0], workspace.units, workspace.logits
        if not len(out.sizes):
            record(scene, view.user, next_items[view.row], examples)
        elif size:
            forward(scene.model.network, scene.inputs, scene.moment, units, logits, size)
            softmax(logits[:size])
            _keep_best(scene, views.events, logits[:size], workspace.best, row, out)
            explain(scene, units, workspace.best[: out.sizes[row]], workspace.slopes, out.reasons[row])


@kernel
def _rank_hmm_mf(scene: Scene, workspace: Workspace, views: Views, out: Lists) -> None:
    model, visitor, shortlist = scene.model, scene.visitor, scene.shortlist
    for row in range(len(views.rows)):
        describe(model, scene.vocabulary, workspace.interests, views, views.rows[row], visitor)
        blend.gather(model.candidates, scene.vocabulary, views, views.rows[row], visitor, shortlist)
        blend.score(model, visitor, shortlist, workspace.blend)
        _keep_best(scene, views.events, workspace.blend.scores[: shortlist.size[0]], workspace.best, row, out)
        for rank in range(out.sizes[row]):
            out.reasons[row, rank] = blend.reason_of(workspace.blend, workspace.best[rank])
