"""The Faust agents that run intake and the visitor state stage."""

import asyncio
from collections.abc import AsyncIterable
from typing import Any

from streams.stages.intake import Intake, SourceClaim
from streams.stages.session_closer import TICK_EVERY_S, SessionCloser
from streams.stages.visitor_state import OwnedPartition, VisitorStateStage
from streams.transport.consumer.faust_driver import BatchApp
from streams.transport.consumer.work import Work
from streams.transport.one_thread import OneThread

# Work up to this size runs on the event loop, because a switch of threads would cost as much.
_BRIEF_RECORDS, _BRIEF_BYTES = 50, 32_000


def add_intake(app: BatchApp, intake: Intake, thread: OneThread) -> None:
    async def run_intake(works: AsyncIterable[Work[SourceClaim]]) -> None:
        """Decode the clicks, dead-letter the invalid ones, and repartition the rest by visitor."""
        async for work in works:
            with work.attempt():
                if intake.may_block(work):  # keep the event loop and the stream thread free meanwhile
                    output = await asyncio.to_thread(intake.regroup, work)
                elif work.is_within(_BRIEF_RECORDS, _BRIEF_BYTES):
                    output = intake.regroup(work)
                else:
                    output = await thread.call(intake.regroup, work)
                work.finish_with(intake.forward(output))

    app.agent(app.works(*intake.topics))(run_intake)


def add_behaviour(app: BatchApp, stage: VisitorStateStage, closer: SessionCloser) -> Any:
    """Add the visitor state agent and the session timer. Return the channel of `AppliedWork` it fills."""
    changes = app.channel()

    async def track_behaviour(works: AsyncIterable[Work[OwnedPartition]]) -> None:
        """Cut each batch into sessions and slide its visitors' windows."""
        async for work in works:
            with work.attempt():
                await changes.put(await stage.thread.call(stage.apply, work))

    app.agent(app.works(*stage.topics))(track_behaviour)
    app.timer(TICK_EVERY_S)(closer.tick)
    return changes
