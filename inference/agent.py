"""The Faust agent that answers each accepted event with a list."""

import asyncio
from collections.abc import AsyncIterable
from datetime import timedelta
from typing import Any

from inference.engine import Answers, CurrentRecommender
from streams.transport.delivery import Delivery
from streams.transport.faust_driver import BatchApp
from streams.transport.owner import Change, Owner
from streams.transport.signal_feed import SignalFeed

_BRIEF_LISTS = 50


def add_inference(
    app: BatchApp,
    changes: Any,
    owner: Owner,
    current: CurrentRecommender,
    feed: SignalFeed,
    delivery: Delivery,
) -> None:
    async def recommend(changes: AsyncIterable[Change]) -> None:
        """Learn and rank row by row; then have the output delivered, and the change committed."""
        async for change in changes:
            with change.work.attempt():
                await feed.catch_up_for(piece.claim for piece in change.work.slices)
                answers, touches = await feed.thread.call(
                    answer, change, brief=len(change.views.rows) <= _BRIEF_LISTS
                )
                change.work.finish_with(deliver_and_commit(change, answers, touches))

    def answer(change: Change) -> tuple[Answers, list[bytes]]:
        answers = current.recommender.answer(change.views, change.arrivals, change.partitions)
        return answers, feed.records_of(*answers.lesson) if answers.lesson else []

    async def deliver_and_commit(change: Change, answers: Answers, touches: list[bytes]) -> None:
        # In this order, a crash in between repeats output and loses none.
        await asyncio.gather(delivery.deliver(change, answers.lists), feed.broadcast(touches))
        await owner.commit(change, answers.statistics)

    app.agent(changes)(recommend)


def add_snapshots(app: BatchApp, owner: Owner, feed: SignalFeed, snapshot_every: timedelta) -> None:
    async def take_snapshot() -> None:
        """Any worker's tables would do, so the owner of the first partition does it for all."""
        try:
            if 0 in owner.partitions and not owner.partitions[0].dropped:
                await feed.snapshot()
        except Exception as error:
            await app.rounds.report(error)

    app.timer(snapshot_every.total_seconds())(take_snapshot)
