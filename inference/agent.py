"""The Faust agent that answers each accepted event with a list."""

import asyncio
from collections.abc import AsyncIterable
from typing import Any

from inference.engine import CurrentRecommender
from inference.lists import topic_origins
from streams.transport.faust_driver import BatchApp
from streams.transport.owner import Change, Owner

_LOOK_FOR_MODEL_EVERY_S = 1.0


def add_inference(app: BatchApp, changes: Any, owner: Owner, current: CurrentRecommender) -> None:
    async def recommend(changes: AsyncIterable[Change]) -> None:
        """Rank for each view, then have the lists delivered and the change committed."""
        async for change in changes:
            with change.work.attempt():
                origins = topic_origins(change.arrivals)
                lists = await asyncio.to_thread(current.recommender.lists, change.views, origins)
                change.work.finish_with(owner.commit(change, lists))

    async def follow_models() -> None:
        await asyncio.to_thread(current.refresh)

    app.agent(changes)(recommend)
    app.timer(_LOOK_FOR_MODEL_EVERY_S)(follow_models)
