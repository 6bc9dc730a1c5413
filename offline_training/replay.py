"""Runs the worker's engine over a log, in memory and without Kafka or Redis."""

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
    """Holds visitor states and live signals between calls, so pass it a log's parts in time order."""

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
        """Update the visitor states, and yield each batch with the views of its accepted events."""
        for batch in map(expanded, events.to_batches(BATCH_ROWS)):
            yield batch, self._visitors.apply(batch).views

    def warm(self, events: pa.Table) -> None:
        """Update the visitor states and the live signals with `events`, without making lists."""
        for _, views in self.views(events):
            self.ranker.learn(views)

    def run(self, events: pa.Table) -> Iterator[tuple[EventBatch, Views, Lists]]:
        """Process `events` as a worker would, and yield each batch with its views and lists."""
        for batch, views in self.views(events):
            yield batch, views, self.ranker.rank(views)
