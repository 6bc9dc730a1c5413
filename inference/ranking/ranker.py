"""From views to lists."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from inference.candidates.in_catalog import new_reserve
from inference.catalog.index import Catalog
from inference.model.hmm_filter import name_interests, new_hmm_filter
from inference.model.mlp import HIDDEN
from inference.model.online_embeddings import EMBEDDED_EVENTS, new_online_embeddings
from inference.model.parameters import Model, blank_model
from inference.model.visitor import new_visitor, vocabulary_of
from inference.ranking import score as blend
from inference.ranking.examples import Examples, new_examples
from inference.ranking.pipeline import Job, Lists, UpdateBatch, Workspace, run_job
from inference.requests import QUERY_WORDS, ListRequest, RequestBatch, query_terms, request_batch_of
from inference.settings import MAX_TOP_K, RankingSettings
from inference.shortlist.context import RankingContext
from inference.shortlist.coverage import mark_trained_regulars, new_coverage
from inference.shortlist.filter import new_filter_state
from inference.shortlist.places import PLACES, new_shortlist
from inference.sources import CONTEXT_INPUTS, INPUTS, REASONS, VALUES
from streams.erasure.ledger import Erasures
from streams.jit.aligned import aligned_zeros
from streams.jit.kernels import Floats, Ints, Longs
from streams.signals.counters import HALF_LIVES_MS, NO_SLOT, Signals, new_signals
from streams.signals.updates import SIGNAL_UPDATE, SignalUpdates, updates_of
from streams.visitors.views import Views

__all__ = ["REASONS", "Lists", "Ranker", "SharedState"]

_NO_ITEMS, _NO_WORDS = np.empty(0, np.int64), np.empty((0, QUERY_WORDS), np.int64)


@dataclass
class SharedState:
    """What outlives a model. It is used by one thread at a time."""

    signals: Signals = field(default_factory=new_signals)
    catalog: Catalog = field(default_factory=Catalog)
    erasures: Erasures = field(default_factory=Erasures)


class Ranker:
    """A list depends on the model, the settings, the catalogue, its own view and the touches before it."""

    def __init__(
        self, model: Model | None, settings: RankingSettings, shared: SharedState | None = None
    ) -> None:
        self._model = model or blank_model()
        self._shared = shared = shared or SharedState(catalog=Catalog(settings.only_listed))
        self._settings = settings
        self._usual_asks, self._no_examples = request_batch_of([ListRequest()], settings), new_examples(0)
        parameters, signals = self._model.parameters, shared.signals

        def floats(*shape: int) -> Floats:
            return aligned_zeros(shape)

        self.context = RankingContext(
            model=parameters,
            vocabulary=vocabulary_of(self._model),
            signals=signals,
            catalog=shared.catalog.index,
            erased=shared.erasures.cutoffs.lookup,
            online=new_online_embeddings(parameters, signals),
            visitor=new_visitor(parameters),
            shortlist=new_shortlist(len(signals.items)),
            recent_slots=np.full(EMBEDDED_EVENTS, NO_SLOT, np.int32),
            gains=floats(len(HALF_LIVES_MS)),
            values=floats(VALUES, PLACES),
            inputs=floats(INPUTS, PLACES),
            moment=floats(CONTEXT_INPUTS),
        )
        self._workspace = Workspace(
            fitted=settings.ranking == "fitted",
            interests=new_hmm_filter(parameters.hmm, settings),
            blend_weights=blend.blend_weights(parameters.habits),
            verdicts=new_filter_state(PLACES),
            coverage=new_coverage(),
            reserve=new_reserve(len(parameters.candidates.popular), len(signals.items)),
            units=floats(HIDDEN, PLACES),
            scores=floats(PLACES),
            best=np.empty(MAX_TOP_K, np.int32),
            slopes=floats(5, INPUTS),
        )

    def updates(self, views: Views, seq: Longs | None = None, partitions: Ints | None = None) -> UpdateBatch:
        """`seq` and `partitions` go by the rows of the batch. Without them, batches are one log in order."""
        rows = views.rows["row"]
        if seq is None or partitions is None:
            size = int(rows.max(initial=0)) + 1
            seq, partitions = np.arange(size) + self.context.signals.marks[0] + 1, np.zeros(size, np.int32)
        parameters, erased = self._model.parameters, self._shared.erasures.cutoffs.lookup
        touches = updates_of(views, seq, parameters.feedback)
        mark_trained_regulars(
            touches.rows, parameters.regulars.visitors, self.context.vocabulary.visitors, erased
        )
        return UpdateBatch(touches, partitions[rows])

    def learn(self, views: Views) -> None:
        """Learn from the views as `rank` would, and make no lists."""
        self.trace(views, np.zeros(views.rows["row"].max(initial=0) + 1, np.int64), self._no_examples)

    def trace(self, views: Views, next_items: Longs, out: Examples) -> None:
        """Learn, and record the lists of the batch rows that have a key in `next_items`."""
        self._run(views, self.updates(views), self._usual_asks, 0, next_items, out)

    def rank(self, views: Views, updates: UpdateBatch | None = None) -> Lists:
        """Learn from each view's event, and answer it by the settings."""
        updates = updates or self.updates(views)
        return self._run(views, updates, self._usual_asks, len(views.rows), _NO_ITEMS, self._no_examples)

    def answer(self, views: Views, requests: Sequence[ListRequest]) -> Lists:
        """Answer one ask for each view, and learn nothing."""
        rows = len(views.rows)
        blank = UpdateBatch(
            SignalUpdates(np.zeros(rows, SIGNAL_UPDATE), views.text), np.zeros(rows, np.int32)
        )
        return self._run(
            views, blank, request_batch_of(requests, self._settings), rows, _NO_ITEMS, self._no_examples
        )

    def interests(self, views: Views) -> Ints:
        """Return each view's state of the HMM, or -1."""
        states, context = np.empty(len(views.rows), np.int32), self.context
        name_interests(context.model.hmm, self._workspace.interests, context.vocabulary.items, views, states)
        return states

    def arguments(self, views: Views) -> tuple[RankingContext, Workspace, Job]:
        """Return what `rank` would give to `run_job`, for a caller that is itself a kernel."""
        rows = len(views.rows)
        return self._arguments(
            views, self.updates(views), self._usual_asks, rows, _NO_ITEMS, self._no_examples
        )

    def _run(
        self,
        views: Views,
        updates: UpdateBatch,
        requests: RequestBatch,
        rows: int,
        next_items: Longs,
        examples: Examples,
    ) -> Lists:
        context, workspace, job = self._arguments(views, updates, requests, rows, next_items, examples)
        run_job(context, workspace, job)
        return job.lists

    def _arguments(
        self,
        views: Views,
        updates: UpdateBatch,
        requests: RequestBatch,
        rows: int,
        next_items: Longs,
        examples: Examples,
    ) -> tuple[RankingContext, Workspace, Job]:
        catalog, shape = self._shared.catalog.index, (rows, int(requests.rows["k"].max()))
        lists = Lists(
            keys=np.zeros(shape, np.int64),
            scores=np.zeros(shape, np.float32),
            reasons=np.zeros(shape, np.uint8),
            behind=np.zeros(shape, np.int32),
            sizes=np.zeros(rows, np.int32),
            names=np.zeros((*shape, 3), np.int32),
            item_ids=self._model.item_ids,
            live_text=self.context.signals.text,
            catalog_text=catalog.text,
        )
        words = query_terms(views) if len(catalog.items) else _NO_WORDS
        context = self.context._replace(catalog=catalog, erased=self._shared.erasures.cutoffs.lookup)
        return context, self._workspace, Job(views, updates, requests, words, lists, next_items, examples)
