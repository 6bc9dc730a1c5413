"""The Faust agent that answers each accepted event with a list."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterable
from datetime import timedelta
from functools import partial
from typing import Any

from inference.recommender import Answers, CurrentRecommender
from streams.stages.delivery import Delivery
from streams.stages.signal_feed import SignalFeed
from streams.stages.visitor_state import AppliedWork, VisitorStateStage
from streams.transport.consumer.faust_driver import BatchApp

_BRIEF_LISTS = 50
_MOST_DELIVERIES = 4  # under way at a time, each with one piece of lists in memory


def add_inference(
    app: BatchApp,
    changes: Any,
    owner: VisitorStateStage,
    current: CurrentRecommender,
    feed: SignalFeed,
    delivery: Delivery,
) -> None:
    deliveries = asyncio.Semaphore(_MOST_DELIVERIES)

    async def recommend(changes: AsyncIterable[AppliedWork]) -> None:
        """Learn and rank row by row; then have the output delivered, and the change committed."""
        async for change in changes:
            with change.work.attempt():
                await feed.catch_up_for(piece.claim for piece in change.work.slices)
                await answer_in_pieces(change)

    async def answer_in_pieces(change: AppliedWork) -> None:
        """Rank and deliver about 16 MiB at a time. The last piece, often the only one, is not awaited."""
        views, first, statistics = change.views, 0, Counter[str]()
        answer = partial(current.recommender.answer, views, change.arrivals, change.partitions)
        while not change.work.done.done():
            answers = await feed.thread.call(answer, first, brief=len(views.rows) <= _BRIEF_LISTS)
            if first + len(answers.lists) == len(views.rows):
                await deliveries.acquire()
                change.work.finish_with(deliver_and_commit(change, first, answers, statistics))
                return
            statistics.update(await deliver(change, first, answers))
            first += len(answers.lists)

    async def deliver(change: AppliedWork, first: int, answers: Answers) -> Counter[str]:
        statistics, _ = await asyncio.gather(
            delivery.deliver_lists(change, first, answers.lists), broadcast(answers)
        )
        return answers.statistics + statistics

    async def broadcast(answers: Answers) -> None:
        for updates in answers.updates:
            await feed.broadcast(*updates)

    async def deliver_and_commit(
        change: AppliedWork, first: int, last: Answers, statistics: Counter[str]
    ) -> None:
        # In this order, a crash in between repeats output and loses none.
        try:
            more = await asyncio.gather(deliver(change, first, last), delivery.deliver_summaries(change))
        finally:
            last.lists.clear()  # the commit may wait long for Redis
            deliveries.release()
        await owner.commit(change, sum(more, statistics))

    app.agent(changes)(recommend)


def add_snapshots(
    app: BatchApp, owner: VisitorStateStage, feed: SignalFeed, snapshot_every: timedelta
) -> None:
    async def take_snapshot() -> None:
        """Save the live signals if this worker owns partition 0. All workers hold the same counts."""
        try:
            if 0 in owner.partitions and not owner.partitions[0].dropped:
                await feed.snapshot()
        except Exception as error:
            await app.read_loop.report(error)

    app.timer(snapshot_every.total_seconds())(take_snapshot)
