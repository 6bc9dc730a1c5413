"""Erasing a visitor, and reading who has been erased."""

import asyncio
import sys
import time
from contextlib import aclosing, suppress

import uvloop

from nextclick.settings import Settings
from nextclick.topics import topic_configs
from streams.clicks.cells import flaw
from streams.erasures import Erasures, entry_of
from streams.errors import NextclickError
from streams.events import MAX_ID_BYTES, Kind
from streams.packing import order_rows, pack
from streams.partitioning import partitions_of
from streams.storage import DRAFT, Storage, StorageError
from streams.texts import texts_of
from streams.transport.cluster import Cluster, Topic
from streams.transport.outbox import Outbox
from streams.transport.scan import scanning
from streams.transport.store import Store

_COPIES = "erasures"  # the ledger is copied beside the models, for training that has no Kafka


def _keep_copy(settings: Settings, key: bytes, value: bytes) -> None:
    with suppress(StorageError):  # it may be read-only; Kafka has the ledger itself
        Storage(settings.models, "models").write(f"{_COPIES}/{key.decode()}", value)


async def erase(settings: Settings, outbox: Outbox, events: Topic, user_id: str) -> tuple[bytes, bytes]:
    """Enter the visitor in the ledger, tell their owner to drop their state, and return the entry."""
    if cause := flaw(user_id, MAX_ID_BYTES) if user_id.strip() else "is empty":
        raise NextclickError(f"user_id {cause}")
    key, value = entry_of(user_id, cutoff_ms := time.time_ns() // 1_000_000)
    await outbox.send(settings.erasures, {0: [(key, value, [])]})
    (partition,) = partitions_of(texts_of([user_id]), events.partitions).tolist()
    order = order_rows(Kind.ERASURE, [user_id.encode()], [cutoff_ms])
    await outbox.send_values(settings.events, {partition: pack(order, [])})
    await asyncio.to_thread(_keep_copy, settings, key, value)
    return key, value


def run_forget(settings: Settings, user_id: str) -> None:
    async def forget() -> None:
        async with Cluster.connect(settings) as cluster, aclosing(Outbox(settings)) as outbox:
            # Under a wrong name, new topics would take the erasure and no worker would hear of it.
            if not (events := (await cluster.describe([settings.events])).get(settings.events)):
                raise NextclickError(
                    f"Kafka has no topic {settings.events}; use the workers' name and prefix"
                )
            await cluster.ensure(topic_configs(settings, settings.erasures))
            await erase(settings, outbox, events, user_id)

    uvloop.run(forget())
    try:
        Store(settings).delete(user_id)
    except NextclickError as error:
        print(f"{error}; a worker removes the state once it runs", file=sys.stderr)
    print(f"erased {user_id!r}")


async def read_ledger(settings: Settings, cluster: Cluster, erasures: Erasures) -> Erasures:
    if await cluster.describe([settings.erasures]):
        async with scanning(settings, cluster, settings.erasures) as scanner:
            for partition in scanner.spans:
                async for records in scanner.read(partition, 0):
                    erasures.read((record.key, record.value) for record in records)
    return erasures


def read_erasures(settings: Settings) -> Erasures:
    """Read the copies beside the models and, if a Kafka has been named, its ledger."""

    async def from_kafka() -> None:
        async with Cluster.connect(settings) as cluster:
            await read_ledger(settings, cluster, erasures)

    erasures, store = Erasures(), Storage(settings.models, "models")
    names = [file.name for file in store.list(_COPIES) if DRAFT not in file.name]
    erasures.read((name.partition("/")[2].encode(), store.read(name)) for name in names)
    if "kafka" in settings.model_fields_set:
        try:
            uvloop.run(from_kafka())
        except NextclickError as error:
            raise NextclickError(
                f"cannot read the erasures: {error}, or unset it to train with no server"
            ) from error
    return erasures
