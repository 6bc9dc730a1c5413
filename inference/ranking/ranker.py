"""The Python entry to the ranking stages, for one model."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from inference.candidates.in_catalog import new_reserve
from inference.candidates.new_similar import NEW_LINKS, NEW_TERMS
from inference.catalog.index import Catalog
from inference.catalog.terms import QUERY_WORDS, query_terms
from inference.model.hmm_filter import name_interests, new_hmm_filter
from inference.model.mlp import HIDDEN
from inference.model.online_embeddings import EMBEDDED_EVENTS, new_online_embeddings
from inference.model.parameters import Model, blank_model
from inference.model.visitor import new_visitor, vocabulary_of
from inference.ranking.examples import Examples, new_examples
from inference.ranking.explain import SLOPES_SHAPE
from inference.ranking.learn import UpdateBatch
from inference.ranking.lists import Lists
from inference.ranking.modes import KNOWN, modes_of
from inference.ranking.pipeline import Job, run_job
from inference.requests import ListRequest, RequestBatch, request_batch_of
from inference.settings import MAX_TOP_K, RankingSettings
from inference.shortlist.context import RankingContext
from inference.shortlist.coverage import mark_trained_regulars, new_coverage
from inference.shortlist.filter import new_filter_state
from inference.shortlist.places import PLACES, new_shortlist
from inference.sources import CONTEXT_INPUTS, INPUTS, VALUE_NAMES
from streams.erasure.ledger import Erasures
from streams.jit.aligned import aligned_zeros
from streams.jit.kernels import Ints, Longs
from streams.jit.strings import read_only
from streams.signals.counters import HALF_LIVES_MS, NO_SLOT, Signals, new_signals
from streams.signals.searches import search_keys
from streams.signals.updates import SIGNAL_UPDATE, SignalUpdates, updates_of
from streams.visitors.views import EVENT, VIEW, Views

_NO_TEXT, _NO_INTS = read_only(b"", np.uint8), np.empty(0, np.int32)
_NO_VIEWS = Views(np.empty(0, VIEW), _NO_INTS, np.empty(0, EVENT), _NO_TEXT)
_NO_UPDATES = UpdateBatch(SignalUpdates(np.empty(0, SIGNAL_UPDATE), _NO_TEXT), _NO_INTS)
_NO_WORDS = np.zeros((1, QUERY_WORDS), np.int64)
_NO_EXAMPLES = (np.empty(0, np.int64), new_examples(0))


@dataclass
class SharedState:
    """What all models rank from, and what outlives each. One thread uses it at a time."""

    signals: Signals = field(default_factory=new_signals)
    catalog: Catalog = field(default_factory=Catalog)
    erasures: Erasures = field(default_factory=Erasures)


class Ranker:
    """A list depends on the model, the settings, the catalogue, its own view and the updates before it."""

    def __init__(
        self, model: Model | None, settings: RankingSettings, shared: SharedState | None = None
    ) -> None:
        self._model = model or blank_model()
        self._shared = shared = shared or SharedState(catalog=Catalog(settings.only_listed))
        self._settings = settings
        parameters, slots = self._model.parameters, len(shared.signals.items)
        self._modes = modes_of(settings, parameters)
        self.uses_signals = bool(self._modes["uses_signals"][KNOWN])
        self.context = RankingContext(
            views=_NO_VIEWS,
            searches=search_keys(_NO_VIEWS),
            requests=request_batch_of([ListRequest()], settings),
            signals=shared.signals,
            catalog=shared.catalog.index,
            erased=shared.erasures.cutoffs.lookup,
            model=parameters,
            vocabulary=vocabulary_of(self._model),
            online=new_online_embeddings(parameters, shared.signals),
            hmm_filter=new_hmm_filter(parameters.hmm, settings),
            coverage=new_coverage(),
            reserve=new_reserve(len(parameters.candidates.popular), slots),
            visitor=new_visitor(parameters),
            recent_slots=np.full(EMBEDDED_EVENTS, NO_SLOT, np.int32),
            gains=aligned_zeros((len(HALF_LIVES_MS),)),
            shortlist=new_shortlist(slots),
            filter=new_filter_state(),
            values=aligned_zeros((len(VALUE_NAMES), PLACES)),
            inputs=aligned_zeros((INPUTS, PLACES)),
            context_inputs=aligned_zeros((CONTEXT_INPUTS,)),
            units=aligned_zeros((HIDDEN, PLACES)),
            scores=aligned_zeros((PLACES,)),
            best=np.empty(MAX_TOP_K, np.int32),
            newest=np.zeros((NEW_TERMS, NEW_LINKS + 1), np.int64),
            slopes=aligned_zeros(SLOPES_SHAPE),
        )

    def updates_for(
        self, views: Views, seq: Longs | None = None, partitions: Ints | None = None
    ) -> UpdateBatch:
        """`seq` and `partitions` are indexed by batch row. If omitted, rows count on in partition 0."""
        rows = views.rows["row"]
        if seq is None or partitions is None:
            size = int(rows.max(initial=0)) + 1
            seq, partitions = np.arange(size) + self.context.signals.marks[0] + 1, np.zeros(size, np.int32)
        parameters, erased = self._model.parameters, self._shared.erasures.cutoffs.lookup
        updates = updates_of(views, seq, parameters.feedback)
        mark_trained_regulars(
            updates.rows, parameters.regulars.visitors, self.context.vocabulary.visitors, erased
        )
        return UpdateBatch(updates, partitions[rows])

    def learn(self, views: Views) -> None:
        """Learn from each view's event, and make no lists."""
        self.record_examples(views, np.zeros(views.rows["row"].max(initial=0) + 1, np.int64), _NO_EXAMPLES[1])

    def record_examples(self, views: Views, next_items: Longs, out: Examples) -> None:
        """Learn, and record the MLP's inputs for the batch rows that have a key in `next_items`."""
        self._run(views, self.context.requests, self.updates_for(views), (next_items, out))

    def rank(self, views: Views, batch: UpdateBatch | None = None) -> Lists:
        """Learn from each view's event, and make its list by the settings."""
        return self._run(views, self.context.requests, batch or self.updates_for(views))

    def answer(self, views: Views, requests: Sequence[ListRequest]) -> Lists:
        """Answer one request for each view, and learn nothing."""
        return self._run(views, request_batch_of(requests, self._settings), _NO_UPDATES)

    def interests(self, views: Views) -> Ints:
        """Return each view's state of the HMM, or -1."""
        states, context = np.empty(len(views.rows), np.int32), self.context
        name_interests(context.model.hmm, context.hmm_filter, context.vocabulary.items, views, states)
        return states

    def _run(
        self,
        views: Views,
        requests: RequestBatch,
        batch: UpdateBatch,
        examples: tuple[Longs, Examples] | None = None,
    ) -> Lists:
        context, job = self._prepare(views, requests, batch, examples)
        run_job(context, job)
        return job.lists

    def _prepare(
        self,
        views: Views,
        requests: RequestBatch,
        batch: UpdateBatch,
        examples: tuple[Longs, Examples] | None,
    ) -> tuple[RankingContext, Job]:
        catalog, erased = self._shared.catalog.index, self._shared.erasures.cutoffs.lookup
        shape = (0 if examples else len(views.rows), int(requests.rows["k"].max()))
        lists = Lists(
            keys=np.zeros(shape, np.int64),
            scores=np.zeros(shape, np.float32),
            reasons=np.zeros(shape, np.uint8),
            behind=np.zeros(shape, np.int32),
            sizes=np.zeros(shape[0], np.int32),
            names=np.zeros((*shape, 3), np.int32),
            item_ids=self._model.item_ids,
            live_text=self.context.signals.text,
            catalog_text=catalog.text,
        )
        words = query_terms(views) if len(catalog.items) else _NO_WORDS
        context = self.context._replace(
            views=views, searches=search_keys(views), requests=requests, catalog=catalog, erased=erased
        )
        return context, Job(self._modes, batch, words, lists, *(examples or _NO_EXAMPLES))
