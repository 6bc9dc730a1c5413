"""Views in, lists as JSON out, with the model version that is current."""

import logging
from typing import NamedTuple

import numpy as np

from inference.lists import ListWriter, topic_origins
from inference.model import Model
from inference.ranking import Ranker
from inference.settings import RankingSettings
from inference.versions import ModelStore
from streams.arrivals import Arrivals
from streams.errors import NextclickError
from streams.kernels import Ints
from streams.signal_formats import pack_touches
from streams.signals import Signals
from streams.views import Views
from streams.warm_up import sample_batch

log = logging.getLogger("nextclick")


class Answers(NamedTuple):
    lists: list[bytes]  # one for each view
    touches: list[bytes]  # records for the signals topic


class Recommender:
    def __init__(self, model: Model | None, settings: RankingSettings, signals: Signals) -> None:
        self.version = model.version if model else None
        self._live = settings.ranking == "fitted"
        self._ranker = Ranker(model, settings, signals)
        self._writer = ListWriter(self.version)

    def answer(self, views: Views, arrivals: Arrivals, partitions: Ints, layout: str) -> Answers:
        """`partitions` numbers the arrivals' parts in the events topic, which has that `layout`."""
        lesson = self._ranker.lesson(views, arrivals.seq, partitions[arrivals.part])
        lists = self._writer.write(views, self._ranker.rank(views, lesson), topic_origins(arrivals))
        return Answers(lists, list(pack_touches(*lesson, layout)) if self._live else [])

    def warm_up(self) -> None:
        """Compile or load the kernels now, rather than while events wait. It teaches nothing."""
        arrivals, applied = sample_batch()
        self.answer(applied.views, arrivals, np.zeros(1, np.int32), "")


class CurrentRecommender:
    """Follows the store's current version. One that cannot be loaded leaves the last good one serving."""

    def __init__(self, store: ModelStore, settings: RankingSettings, signals: Signals) -> None:
        self._signals = signals
        self._store = store
        self._settings = settings
        self._complaint = ""
        self.recommender = Recommender(None, settings, signals)

    def refresh(self) -> None:
        try:
            if (version := self._store.current()) and version != self.recommender.version:
                recommender = Recommender(self._store.load(version), self._settings, self._signals)
                recommender.warm_up()
                self.recommender, self._complaint = recommender, ""
                log.info("serving model %s", version)
        except (NextclickError, OSError) as error:
            if str(error) != self._complaint:
                log.error("%s; still serving %s", error, self.recommender.version or "without a model")
            self._complaint = str(error)
