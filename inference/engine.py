"""Views in, lists as JSON out, with the model version that is current."""

import logging

import numpy as np

from inference.lists import ListWriter, Origins, log_origins
from inference.model import Model
from inference.ranking import Ranker
from inference.settings import RankingSettings
from inference.versions import ModelStore
from streams.behaviour import Behaviour
from streams.errors import NextclickError
from streams.events import make_batch
from streams.memory import MemoryVisitors
from streams.settings import BehaviourSettings
from streams.views import Views

log = logging.getLogger("nextclick")


class Recommender:
    def __init__(self, model: Model | None, settings: RankingSettings) -> None:
        self.version = model.version if model else None
        self._ranker = Ranker(model, settings)
        self._writer = ListWriter(self.version)

    def lists(self, views: Views, origins: Origins) -> list[bytes]:
        return self._writer.write(views, self._ranker.rank(views), origins)

    def warm_up(self) -> None:
        """Compile or load the kernels now, rather than while events wait."""
        batch = make_batch(1, user_id=["visitor"], item_id=["item"], event_type=["view"])
        views = MemoryVisitors(Behaviour(BehaviourSettings())).apply(batch).views
        self.lists(views, log_origins(batch, np.zeros(1, np.int64)))


class CurrentRecommender:
    """Follows the store's current version. One that cannot be loaded leaves the last good one serving."""

    def __init__(self, store: ModelStore, settings: RankingSettings) -> None:
        self._store = store
        self._settings = settings
        self._complaint = ""
        self.recommender = Recommender(None, settings)

    def refresh(self) -> None:
        try:
            if (version := self._store.current()) and version != self.recommender.version:
                recommender = Recommender(self._store.load(version), self._settings)
                recommender.warm_up()
                self.recommender, self._complaint = recommender, ""
                log.info("serving model %s", version)
        except (NextclickError, OSError) as error:
            if str(error) != self._complaint:
                log.error("%s; still serving %s", error, self.recommender.version or "without a model")
            self._complaint = str(error)
