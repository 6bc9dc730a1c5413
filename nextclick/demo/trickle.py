"""Background traffic for the console to show while the demo stays up."""

import asyncio
import time
from contextlib import aclosing
from typing import NoReturn

import pyarrow as pa

from nextclick.runtime.sending import click_messages
from streams.events import make_batch
from streams.settings import KafkaSettings
from streams.transport.kafka.producer import Producer

_CLICKS_A_TICK = 2
_TICK_S = 0.2


async def trickle(clicks: pa.Table, settings: KafkaSettings) -> NoReturn:
    """Send the clicks over and over, a few at a time, as if they were made now."""
    clicks = clicks.select(["user_id", "item_id", "event_type", "query"])  # an event id would be a duplicate
    async with aclosing(Producer(settings)) as producer:
        while True:
            for start in range(0, len(clicks), _CLICKS_A_TICK):
                some, now_ms = clicks.slice(start, _CLICKS_A_TICK), time.time_ns() // 1_000_000
                batch = make_batch(len(some), timestamp=[now_ms] * len(some), **some.to_pydict())
                await producer.send_keyed(settings.clicks_topic[0], batch["user_id"], click_messages(batch))
                await asyncio.sleep(_TICK_S)
