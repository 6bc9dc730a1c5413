"""Sends a batch's lists and session summaries to the output topics."""

import asyncio

from streams.settings import TransportSettings
from streams.transport.outbox import Outbox
from streams.transport.owner import Change


class Delivery:
    def __init__(self, settings: TransportSettings, outbox: Outbox) -> None:
        self._settings = settings
        self._outbox = outbox

    async def deliver(self, change: Change, lists: list[bytes]) -> None:
        keys = change.arrivals.batch["user_id"].take(change.views.rows["row"])
        await asyncio.gather(
            self._outbox.send_keyed(self._settings.recommendations_topic, keys, lists),
            self._outbox.send_keyed(self._settings.sessions_topic, change.summary_keys, change.summaries),
        )
