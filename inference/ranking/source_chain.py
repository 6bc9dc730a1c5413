"""Joins the sources' functions into steps, so that kernels run whatever the table lists."""

from collections.abc import Callable
from importlib import import_module

from inference.shortlist.context import RankingContext, Task
from inference.sources import SOURCES, SourceKind
from streams.jit.kernels import step

SourceStep = Callable[[RankingContext, Task], None]


@step
def _nothing(context: RankingContext, task: Task) -> None:
    pass


def _then(earlier: SourceStep, number: int, own: SourceStep) -> SourceStep:
    @step
    def run(context: RankingContext, task: Task) -> None:
        earlier(context, task)
        if task.mode.enabled[number]:
            own(context, task)

    return run


def chain(function: str, *kinds: SourceKind) -> SourceStep:
    """Return a step that calls this function of each enabled source that has it, in the table's order."""
    joined: SourceStep = _nothing
    for number, source in enumerate(SOURCES):
        own = getattr(import_module(f"inference.candidates.{source.name}"), function, None)
        if own and source.kind in kinds:
            joined = _then(joined, number, own)
    return joined
