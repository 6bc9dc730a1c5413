"""Visitors' states held in this process, for running the engine with no server."""

from streams.events import EventBatch
from streams.visitors.behaviour import Applied, Behaviour, visitors_of


class MemoryVisitors:
    def __init__(self, behaviour: Behaviour) -> None:
        self._behaviour = behaviour
        self.states: dict[str, bytes] = {}

    def apply(self, batch: EventBatch) -> Applied:
        visitors = visitors_of(batch)
        ids = visitors.ids.to_pylist()
        applied = self._behaviour.apply(batch, visitors, [self.states.get(id_, b"") for id_ in ids])
        self.states.update(zip(ids, applied.states, strict=True))
        return applied
