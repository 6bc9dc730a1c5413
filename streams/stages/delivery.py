"""Sends a batch's lists and session summaries to the output topics."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from streams.settings import TransportSettings
from streams.stages.shortening import shortened
from streams.stages.visitor_state import AppliedWork
from streams.transport.kafka.batching import Message
from streams.transport.kafka.producer import Producer


class Delivery:
    def __init__(self, settings: TransportSettings, producer: Producer) -> None:
        self._settings = settings
        self._producer = producer

    async def deliver_lists(self, change: AppliedWork, first: int, lists: list[bytes]) -> Counter[str]:
        """Send the lists for the change's views from index `first` on. Return how many were shortened."""
        keys = change.arrivals.batch["user_id"].take(change.views.rows["row"][first : first + len(lists)])
        return Counter(shortened_lists=await self._send(self._settings.recommendations_topic, keys, lists))

    async def deliver_summaries(self, change: AppliedWork) -> Counter[str]:
        count = await self._send(self._settings.sessions_topic, change.summary_keys, change.summaries)
        return Counter(shortened_summaries=count)

    async def _send(self, topic: str, keys: pa.StringArray, documents: Sequence[bytes]) -> int:
        """Deliver the documents, and return how many had to be shortened."""
        latest: set[int] = set()  # the hash of each shortened document's newest form

        def shrink(message: Message) -> list[Message]:
            key, document, headers = message
            if not document or not (shorter := shortened(document)):
                return []
            latest.discard(hash(document))
            latest.add(hash(shorter))
            return [(key, shorter, headers)]

        await self._producer.send_keyed(topic, keys, documents, shrink)
        return len(latest)
