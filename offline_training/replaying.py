"""The worker's engine over a log, with no server."""

from collections.abc import Iterator

import pyarrow as pa

from inference.catalog import Catalog
from inference.model import Model
from inference.ranking import Knowledge, Lists, Ranker
from inference.settings import RankingSettings
from offline_training.compact import expanded
from streams.behaviour import Behaviour
from streams.events import EventBatch
from streams.memory import MemoryVisitors
from streams.settings import BehaviourSettings
from streams.views import Views

BATCH_ROWS = 8192


class Replay:
    def __init__(
        self,
        model: Model | None,
        ranking: RankingSettings,
        behaviour: BehaviourSettings,
        catalog: Catalog | None = None,
    ) -> None:
        self.ranker = Ranker(model, ranking, Knowledge(catalog=catalog) if catalog else None)
        self._visitors = MemoryVisitors(Behaviour(behaviour))

    def views(self, events: pa.Table) -> Iterator[tuple[EventBatch, Views]]:
        for batch in map(expanded, events.to_batches(BATCH_ROWS)):
            yield batch, self._visitors.apply(batch).views

    def warm(self, events: pa.Table) -> None:
        """Let visitors' states and the live signals take in events that need no list."""
        for _, views in self.views(events):
            self.ranker.learn(views)

    def run(self, events: pa.Table) -> Iterator[tuple[EventBatch, Views, Lists]]:
        for batch, views in self.views(events):
            yield batch, views, self.ranker.rank(views)
