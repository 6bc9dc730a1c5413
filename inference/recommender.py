"""Ranks views with the current model version, and writes the lists as JSON."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inference.hit_rate import HitRate
from inference.interest_names import InterestNames
from inference.list_json import ListWriter, log_origins, topic_origins
from inference.model.parameters import Model
from inference.model.store import BadVersionError, ModelStore
from inference.ranking.learn import UpdateBatch
from inference.ranking.ranker import Ranker, SharedState
from inference.requests import ListRequest
from inference.settings import RankingSettings
from streams.errors import NextclickError
from streams.events import EventBatch
from streams.jit.kernels import Ints
from streams.repartition.batch import RepartitionedBatch
from streams.signals.searches import compile_searches
from streams.stages.warm_up import sample_batch
from streams.visitors.views import Views

log = logging.getLogger("nextclick")

_RETRY_S = 10.0  # a bad version may be a copy that has not finished
PIECE_BYTES = 16 * 2**20
_STEP_ITEMS = 16_384  # of the lists that are ranked and written at once


class Answers(NamedTuple):
    lists: list[bytes]  # one for each view that was answered
    updates: list[UpdateBatch]  # for other workers to learn too
    statistics: Counter[str]


class Recommender:
    def __init__(self, model: Model | None, settings: RankingSettings, shared: SharedState) -> None:
        self.model = model
        self.version = model.version if model else None
        self.names = InterestNames(model, shared.catalog)
        self._step_rows = _STEP_ITEMS // settings.top_k
        self._ranker = Ranker(model, settings, shared)
        self._writer = ListWriter(self.version)
        self._hit_rate = HitRate(self.version)

    def answer(self, views: Views, arrivals: RepartitionedBatch, partitions: Ints, first: int = 0) -> Answers:
        """Answer a topic's events from view `first` on, until the lists hold PIECE_BYTES.

        `partitions[i]` is the partition of the events topic that slice i came from.
        """
        answers, size = Answers([], [], Counter()), 0
        origins, partition_of_row = topic_origins(arrivals), partitions[arrivals.part]
        for start in range(first, max(len(views.rows), 1), self._step_rows):  # `warm_up` has no view
            some = views._replace(rows=views.rows[start : start + self._step_rows])
            updates = self._ranker.updates_for(some, arrivals.seq, partition_of_row)
            lists = self._ranker.rank(some, updates)
            answers.lists.extend(documents := self._writer.write(some, lists, origins))
            answers.updates.extend([updates] if self._ranker.uses_signals else [])
            answers.statistics.update(self._hit_rate.judge(some, lists))
            if (size := size + sum(map(len, documents))) >= PIECE_BYTES:
                break
        return answers

    def respond(
        self, batch: EventBatch, views: Views, requests: Sequence[ListRequest], degraded: bool
    ) -> list[bytes]:
        """Answer requests, each with its view and its row of `batch`."""
        origins = log_origins(batch, np.zeros(len(batch), np.int64))
        documents = self._writer.write(views, self._ranker.answer(views, requests), origins)
        interests = map(self.names.document, self._ranker.interests(views).tolist())
        form = b'%b,"interest":%b,"degraded":' + (b"true}" if degraded else b"false}")
        return [
            form % (document[:-1], interest) for document, interest in zip(documents, interests, strict=True)
        ]

    def warm_up(self) -> None:
        """Compile or load the kernels, which serve every later model too. No other thread may rank yet."""
        arrivals, applied = sample_batch()
        compile_searches(applied.views)
        self.answer(applied.views, arrivals, np.zeros(1, np.int32))


class CurrentRecommender:
    """Follows the store's current version. One that cannot be loaded leaves the last good one serving."""

    def __init__(self, store: ModelStore, settings: RankingSettings, shared: SharedState) -> None:
        self._shared = shared
        self._store = store
        self._settings = settings
        self._bad: tuple[str | None, float] = None, 0  # a version, and when to try it again
        self.trouble: str | None = None  # why the store's current version is not the one serving
        self.failures = 0  # tries to load one that failed
        self.recommender = Recommender(None, settings, shared)

    def refresh(self) -> None:
        """Load the store's current version if it has changed. Ranking goes on with the old one meanwhile."""
        try:
            version = self._store.current()
            if version == self.recommender.version:
                self.trouble = None
            elif version is None:
                raise NextclickError("the model store has lost its current version; promote one")
            elif version != self._bad[0] or time.monotonic() >= self._bad[1]:
                self._switch_to(version)
        except NextclickError as error:
            if str(error) != self.trouble:
                log.error("%s; still serving %s", error, self.recommender.version or "without a model")
            self.trouble, self.failures = str(error), self.failures + 1

    def _switch_to(self, version: str) -> None:
        try:
            self._serve(self._store.load(version))
            self.trouble = None
        except BadVersionError:
            if self.recommender.model is None and (model := self._store.last_good()):
                self._serve(model)
            self._bad = version, time.monotonic() + _RETRY_S
            raise

    def _serve(self, model: Model) -> None:
        self.recommender = Recommender(model, self._settings, self._shared)
        log.info("serving model %s", model.version)
