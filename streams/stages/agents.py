"""The Faust agents that turn click records into visitors' state."""

from collections.abc import AsyncIterable
from typing import Any

from streams.stages.intake import Intake, SourceClaim
from streams.stages.session_closer import TICK_EVERY_S, SessionCloser
from streams.stages.visitor_state import OwnedPartition, VisitorStateStage
from streams.transport.consumer.faust_driver import BatchApp
from streams.transport.consumer.work import Work
from streams.transport.one_thread import OneThread

_BRIEF_RECORDS, _BRIEF_BYTES = 50, 32_000


def add_intake(app: BatchApp, intake: Intake, thread: OneThread) -> None:
    async def take_in(works: AsyncIterable[Work[SourceClaim]]) -> None:
        """Decode clicks, dead-letter what is none, and regroup the rest by visitor."""
        async for work in works:
            with work.attempt():
                brief = work.is_within(_BRIEF_RECORDS, _BRIEF_BYTES)  # handing it over would cost as much
                parcels = intake.regroup(work) if brief else await thread.call(intake.regroup, work)
                work.finish_with(intake.forward(parcels))

    app.agent(app.works(*intake.topics))(take_in)


def add_behaviour(app: BatchApp, owner: VisitorStateStage, ticker: SessionCloser) -> Any:
    """Return the channel on which each batch's `AppliedWork` comes out."""
    changes = app.channel()

    async def track_behaviour(works: AsyncIterable[Work[OwnedPartition]]) -> None:
        """Cut each batch into sessions and slide its visitors' windows."""
        async for work in works:
            with work.attempt():
                await changes.put(await owner.thread.call(owner.apply, work))

    app.agent(app.works(*owner.topics))(track_behaviour)
    app.timer(TICK_EVERY_S)(ticker.tick)
    return changes
