"""Producing clicks and catalogue changes to their topics, for the commands, the API and the demo."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime

import msgspec
import pyarrow as pa
from aiokafka.errors import KafkaError, MessageSizeTooLargeError
from rich.console import Console
from rich.progress import track

from nextclick.runtime.topics import topic_configs
from nextclick.settings import Settings
from streams.catalog_records import CatalogItem, checked_id
from streams.errors import NextclickError
from streams.events import EventBatch
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.producer import Producer

_BATCH_ROWS = 20_000
_READ_AS_SECONDS = 10**11  # the decoder takes an epoch number below this for seconds


class _Click(msgspec.Struct, omit_defaults=True, gc=False):
    user_id: str
    item_id: str = ""
    event_type: str = ""
    timestamp: int | datetime | None = None
    event_id: str = ""
    query: str = ""
    value: float | None = None
    anonymous_id: str = ""
    order_id: str = ""
    price: float | None = None
    quantity: float | None = None
    position: int = 0
    recommendation_id: str = ""


def click_messages(batch: EventBatch) -> list[bytes]:
    """Encode each event as the JSON value of a click record."""
    names = [name for name in _Click.__struct_fields__ if name in batch.column_names]  # details may be absent
    columns = {name: batch[name].to_pylist() for name in names}
    for name in columns.keys() & ("value", "price", "quantity"):
        columns[name] = [None if math.isnan(number) else number for number in columns[name]]
    columns["timestamp"] = [
        datetime.fromtimestamp(ms / 1000, UTC) if 0 < ms < _READ_AS_SECONDS else ms
        for ms in columns["timestamp"]
    ]
    return list(map(msgspec.json.Encoder().encode, map(_Click, *columns.values())))


def topic_for_json(settings: Settings) -> str:
    """Return the first click topic, unless it may have a schema: JSON would break its other consumers."""
    return settings.posted if settings.schema_registry else settings.clicks_topic[0]


async def send_events(events: pa.Table, settings: Settings, *, progress: bool = False) -> None:
    """Send the events as JSON, keyed by visitor to keep each visitor's in order."""
    topic, producer, sent = topic_for_json(settings), Producer(settings), 0
    batches = events.to_batches(_BATCH_ROWS)
    console = Console(stderr=True)
    async with Cluster.connect(settings) as cluster:
        try:
            await cluster.ensure(topic_configs(settings, topic))
            for batch in track(
                batches, "Sending", console=console, disable=not (progress and console.is_terminal)
            ):
                await producer.send_keyed(topic, batch["user_id"], click_messages(batch))
                sent += len(batch)
        except (KafkaError, TimeoutError) as error:
            raise NextclickError(f"{topic}: Kafka failed after {sent:,} events ({error!r})") from error
        finally:
            await producer.aclose()


async def send_changes(
    settings: Settings, producer: Producer, changes: Mapping[str, CatalogItem | None]
) -> None:
    """Send each item's record. None deletes: it sends an unavailable item, since tombstones expire."""
    try:
        keys = pa.array(list(map(checked_id, changes)), pa.string())
    except ValueError as error:
        raise NextclickError(str(error)) from None
    items = (item or CatalogItem(item_id, available=False) for item_id, item in changes.items())
    try:
        await producer.send_keyed(settings.catalog_topic, keys, list(map(msgspec.json.encode, items)))
    except MessageSizeTooLargeError as error:
        raise NextclickError(f"{error.args[0]}; shorten the item, or raise the topic's limit") from None
