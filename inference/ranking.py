"""From views to lists."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from inference import blend
from inference.asks import QUERY_WORDS, Ask, Asks, asks_of, query_terms
from inference.catalog import Catalog
from inference.coverage import mark_trained_regulars, new_coverage
from inference.features import INPUTS, MOMENT, REASONS, VALUES
from inference.filling import new_reserve
from inference.interests import name_interests, new_interests
from inference.live import Scene
from inference.loop import Job, Lesson, Lists, Workspace, run_job
from inference.model import Model, blank_model
from inference.network import HIDDEN
from inference.online import PORTRAYED_EVENTS, new_online
from inference.rules import new_verdicts
from inference.settings import MAX_TOP_K, RankingSettings
from inference.shortlist import PLACES, new_shortlist
from inference.trace import Examples, new_examples
from inference.visitor import new_visitor, vocabulary_of
from streams.aligned import aligned_zeros
from streams.erasures import Erasures
from streams.kernels import Floats, Ints, Longs
from streams.signals import HALF_LIVES_MS, NO_SLOT, Signals, new_signals
from streams.touches import TOUCH, Touches, touches_of
from streams.views import Views

__all__ = ["REASONS", "Knowledge", "Lists", "Ranker"]

_NO_ITEMS, _NO_WORDS = np.empty(0, np.int64), np.empty((0, QUERY_WORDS), np.int64)


@dataclass
class Knowledge:
    """What outlives a model. It is used by one thread at a time."""

    signals: Signals = field(default_factory=new_signals)
    catalog: Catalog = field(default_factory=Catalog)
    erasures: Erasures = field(default_factory=Erasures)


class Ranker:
    """A list depends on the model, the settings, the catalogue, its own view and the touches before it."""

    def __init__(
        self, model: Model | None, settings: RankingSettings, knowledge: Knowledge | None = None
    ) -> None:
        self._model = model or blank_model()
        self._knowledge = knowledge = knowledge or Knowledge(catalog=Catalog(settings.only_listed))
        self._settings = settings
        self._usual_asks, self._no_examples = asks_of([Ask()], settings), new_examples(0)
        parameters, signals = self._model.parameters, knowledge.signals

        def floats(*shape: int) -> Floats:
            return aligned_zeros(shape)

        self.scene = Scene(
            model=parameters,
            vocabulary=vocabulary_of(self._model),
            signals=signals,
            shelves=knowledge.catalog.shelves,
            erased=knowledge.erasures.cutoffs.lookup,
            online=new_online(parameters, signals),
            visitor=new_visitor(parameters),
            shortlist=new_shortlist(len(signals.items)),
            recent_slots=np.full(PORTRAYED_EVENTS, NO_SLOT, np.int32),
            gains=floats(len(HALF_LIVES_MS)),
            values=floats(VALUES, PLACES),
            inputs=floats(INPUTS, PLACES),
            moment=floats(MOMENT),
        )
        self._workspace = Workspace(
            fitted=settings.ranking == "fitted",
            interests=new_interests(parameters.hmm, settings),
            blend_weights=blend.blend_weights(parameters.habits),
            verdicts=new_verdicts(PLACES),
            coverage=new_coverage(),
            reserve=new_reserve(len(parameters.candidates.popular), len(signals.items)),
            units=floats(HIDDEN, PLACES),
            scores=floats(PLACES),
            best=np.empty(MAX_TOP_K, np.int32),
            slopes=floats(5, INPUTS),
        )

    def lesson(self, views: Views, seq: Longs | None = None, partitions: Ints | None = None) -> Lesson:
        """`seq` and `partitions` go by the rows of the batch. Without them, batches are one log in order."""
        rows = views.rows["row"]
        if seq is None or partitions is None:
            size = int(rows.max(initial=0)) + 1
            seq, partitions = np.arange(size) + self.scene.signals.marks[0] + 1, np.zeros(size, np.int32)
        parameters, erased = self._model.parameters, self._knowledge.erasures.cutoffs.lookup
        touches = touches_of(views, seq, parameters.feedback)
        mark_trained_regulars(
            touches.rows, parameters.regulars.visitors, self.scene.vocabulary.visitors, erased
        )
        return Lesson(touches, partitions[rows])

    def learn(self, views: Views) -> None:
        """Learn from the views as `rank` would, and make no lists."""
        self.trace(views, np.zeros(views.rows["row"].max(initial=0) + 1, np.int64), self._no_examples)

    def trace(self, views: Views, next_items: Longs, out: Examples) -> None:
        """Learn, and record the lists of the batch rows that have a key in `next_items`."""
        self._run(views, self.lesson(views), self._usual_asks, 0, next_items, out)

    def rank(self, views: Views, lesson: Lesson | None = None) -> Lists:
        """Learn from each view's event, and answer it by the settings."""
        lesson = lesson or self.lesson(views)
        return self._run(views, lesson, self._usual_asks, len(views.rows), _NO_ITEMS, self._no_examples)

    def answer(self, views: Views, asks: Sequence[Ask]) -> Lists:
        """Answer one ask for each view, and learn nothing."""
        rows = len(views.rows)
        blank = Lesson(Touches(np.zeros(rows, TOUCH), views.text), np.zeros(rows, np.int32))
        return self._run(views, blank, asks_of(asks, self._settings), rows, _NO_ITEMS, self._no_examples)

    def interests(self, views: Views) -> Ints:
        """Return each view's state of the HMM, or -1."""
        states, scene = np.empty(len(views.rows), np.int32), self.scene
        name_interests(scene.model.hmm, self._workspace.interests, scene.vocabulary.items, views, states)
        return states

    def arguments(self, views: Views) -> tuple[Scene, Workspace, Job]:
        """Return what `rank` would give to `run_job`, for a caller that is itself a kernel."""
        rows = len(views.rows)
        return self._arguments(
            views, self.lesson(views), self._usual_asks, rows, _NO_ITEMS, self._no_examples
        )

    def _run(
        self, views: Views, lesson: Lesson, asks: Asks, rows: int, next_items: Longs, examples: Examples
    ) -> Lists:
        scene, workspace, job = self._arguments(views, lesson, asks, rows, next_items, examples)
        run_job(scene, workspace, job)
        return job.lists

    def _arguments(
        self, views: Views, lesson: Lesson, asks: Asks, rows: int, next_items: Longs, examples: Examples
    ) -> tuple[Scene, Workspace, Job]:
        shelves, shape = self._knowledge.catalog.shelves, (rows, int(asks.rows["k"].max()))
        lists = Lists(
            keys=np.zeros(shape, np.int64),
            scores=np.zeros(shape, np.float32),
            reasons=np.zeros(shape, np.uint8),
            behind=np.zeros(shape, np.int32),
            sizes=np.zeros(rows, np.int32),
            names=np.zeros((*shape, 3), np.int32),
            item_ids=self._model.item_ids,
            live_text=self.scene.signals.text,
            catalog_text=shelves.text,
        )
        words = query_terms(views) if len(shelves.items) else _NO_WORDS
        scene = self.scene._replace(shelves=shelves, erased=self._knowledge.erasures.cutoffs.lookup)
        return scene, self._workspace, Job(views, lesson, asks, words, lists, next_items, examples)
