"""Shares the live signals: each worker broadcasts its signal updates, and applies everyone else's."""

import asyncio
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from weakref import WeakSet

import numpy as np
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import MessageSizeTooLargeError

from streams.jit.kernels import Ints
from streams.settings import TransportSettings
from streams.signals.codec import copy_tables, learn_record, pack_tables, pack_updates, restore_tables
from streams.signals.counters import new_signals
from streams.signals.sampling import UpdateSampler
from streams.signals.updates import SignalUpdates
from streams.stages.snapshots import read_snapshot, write_snapshot
from streams.transport.consumer.work import Claim
from streams.transport.kafka.batching import Message
from streams.transport.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, Topic, client_options, consuming
from streams.transport.kafka.producer import Producer
from streams.transport.one_thread import OneThread


class SignalFeed:
    """Holds this process's live signals, and keeps them in step with the signals topic.

    The topic has one partition, so the updates of a visitor's successive owners reach every reader in order.
    """

    def __init__(self, settings: TransportSettings, events: Topic, producer: Producer) -> None:
        self.signals = new_signals(events.partitions)
        self.layout = str(events)
        self.thread = OneThread("ranking")  # the only one that uses the signals
        self._settings = settings
        self._producer = producer
        self._partition = TopicPartition(settings.signals, 0)
        self._sampler = UpdateSampler(events.partitions)
        self._sender = secrets.token_bytes(8)
        self._updates_per_record = sys.maxsize  # until the topic refuses a record
        self._caught_up_for: WeakSet[Claim] = WeakSet()
        self._reading = asyncio.Lock()
        self._position = self._updates_at_snapshot = 0
        self._consumer: AIOKafkaConsumer

    @property
    def update_count(self) -> int:
        return int(self.signals.state[0]["updates"])

    @asynccontextmanager
    async def restored(self, cluster: Cluster) -> AsyncIterator[None]:
        """Load the newest snapshot, apply the updates after it, and keep the consumer open."""
        if found := await read_snapshot(self._settings, cluster, self.layout):
            snapshot, self._position = found
            restore_tables(self.signals, snapshot)
            self._updates_at_snapshot = self.update_count
        # Let fetches fill up: waking for each batch of each worker would keep this process busy.
        batching = {
            "fetch_min_bytes": 1 << 16,
            "fetch_max_wait_ms": 25,
            "max_partition_fetch_bytes": 1 << 21,
        }
        self._consumer = AIOKafkaConsumer(
            **client_options(self._settings), **batching, auto_offset_reset="earliest"
        )
        async with consuming(self._consumer, [self._partition]):
            self._consumer.seek(self._partition, self._position)
            await self._catch_up()
            yield

    async def _read(self) -> None:
        async with self._reading:
            records = (await self._consumer.getmany(timeout_ms=100)).get(self._partition, ())
            if others := [record.value for record in records if record.key != self._sender]:
                await self.thread.call(self._learn, others)
            self._position = await self._consumer.position(self._partition)

    def _learn(self, values: Sequence[bytes]) -> None:
        for value in values:
            learn_record(self.signals, value, self.layout)

    async def follow(self, report: Callable[[Exception], Awaitable[None]]) -> None:
        """Apply other workers' updates until cancelled. Errors go to `report`."""
        while True:
            try:
                await self._read()
            except Exception as error:
                await report(error)

    async def _catch_up(self) -> None:
        end = (await self._consumer.end_offsets([self._partition]))[self._partition]
        while self._position < end:
            async with asyncio.timeout(3 * REQUEST_TIMEOUT_S):
                before = self._position
                while self._position == before:
                    await self._read()

    async def catch_up_for(self, claims: Iterable[Claim]) -> None:
        """Read the signals topic to its end, once for each new claim.

        The previous owner's updates must come first. Ours would raise the partition's high-water mark, and
        theirs would be dropped.
        """
        if new := [claim for claim in claims if claim not in self._caught_up_for]:
            await self._catch_up()
            self._caught_up_for.update(new)

    async def broadcast(self, updates: SignalUpdates, partitions: Ints) -> None:
        """Send a sample of the updates that were just applied here, in records that fit the topic."""
        chosen = self._sampler.choose(updates, partitions)
        while count := int(chosen.sum()):
            per_record = min(count, self._updates_per_record)
            groups = (np.cumsum(chosen) - 1) // per_record
            messages: list[Message] = [
                (self._sender, value, [])
                for group in range(groups[-1] + 1)
                for value in pack_updates(updates, partitions, chosen & (groups == group), self.layout)
            ]
            try:
                await self._producer.send(self._settings.signals, {0: messages})
                self._updates_per_record += 1  # the limit may have been raised
                return
            except MessageSizeTooLargeError:  # readers drop those already delivered by their `seq`
                if per_record == 1:
                    raise
                self._updates_per_record = per_record // 2

    async def snapshot(self) -> None:
        """Write a snapshot of the signals, if they have changed since the last one."""
        if (count := self.update_count) > self._updates_at_snapshot:
            # Taken before the copy. Later updates that the copy holds are dropped by its high-water marks.
            position = self._position
            snapshot = await asyncio.to_thread(pack_tables, await self.thread.call(copy_tables, self.signals))
            await write_snapshot(self._producer, self._settings.snapshots, self.layout, snapshot, position)
            self._updates_at_snapshot = count
