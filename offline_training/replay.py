"""The worker's engine over a log, with no server."""

from collections.abc import Iterator

import pyarrow as pa

from inference.catalog.index import Catalog
from inference.model.parameters import Model
from inference.ranking.lists import Lists
from inference.ranking.ranker import Ranker, SharedState
from inference.settings import RankingSettings
from offline_training.data.compact import expanded
from streams.events import EventBatch
from streams.settings import BehaviourSettings
from streams.visitors.behaviour import Behaviour
from streams.visitors.in_memory import MemoryVisitors
from streams.visitors.views import Views

BATCH_ROWS = 8192


class Replay:
    def __init__(
        self,
        model: Model | None,
        ranking: RankingSettings,
        behaviour: BehaviourSettings,
        catalog: Catalog | None = None,
    ) -> None:
        self.ranker = Ranker(model, ranking, SharedState(catalog=catalog) if catalog else None)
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
