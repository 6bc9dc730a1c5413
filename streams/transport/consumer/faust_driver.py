"""Adapts Faust to hand agents a whole `Work` as one message. All use of its private API is in this module.

Faust still provides agents, channels, timers and group membership. We do offsets, seeks and producing
ourselves, because Faust commits what an agent has only received, and spends 50 µs on each message.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

import faust
import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from streams.settings import TransportSettings
from streams.transport.consumer.read_loop import ReadLoop
from streams.transport.kafka.cluster import client_options

T = TypeVar("T")

_SESSION_TIMEOUT_S = 8  # until a killed worker's partitions move; brokers allow 6 and more


class _Thread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        settings = self.app.transport_settings
        return AIOKafkaConsumer(
            **client_options(settings),
            group_id=settings.name,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",  # a silent reset would hide lost records
            max_partition_fetch_bytes=settings.fetch_bytes,
            fetch_max_bytes=16 * settings.fetch_bytes,
            fetch_max_wait_ms=100,
            session_timeout_ms=_SESSION_TIMEOUT_S * 1000,
            rebalance_timeout_ms=_SESSION_TIMEOUT_S * 1000,
            heartbeat_interval_ms=500,
            # A worker that waits for Redis, or has no partition, does not poll. It must not leave the group.
            max_poll_interval_ms=2**31 - 1,
            metadata_max_age_ms=5000,  # how soon a topic's new partitions are read
        )


class _Consumer(driver.Consumer):  # type: ignore[misc]
    _in_group = False

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, thread_loop=uvloop.new_event_loop(), beacon=self.beacon)

    async def _call(self, step: Callable[[AIOKafkaConsumer], Coroutine[Any, Any, T]]) -> T:
        running = step(self._thread._ensure_consumer())
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(running, self._thread.thread_loop))

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self._in_group = False
        await self.app.read_loop.release()  # first, since Faust goes on to empty the agents' queues
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self._in_group = True
        if not assigned:  # then Faust does not seek
            self.app.read_loop.assign((), self._call)
        await super().on_partitions_assigned(assigned, generation_id)

    async def seek_to_committed(self) -> dict[TP, int]:
        """Faust calls this after a rebalance, even once the next has begun. `ReadLoop` does the seeking."""
        if self._in_group:
            self.app.read_loop.assign((TopicPartition(*tp) for tp in self.assignment()), self._call)
        return {}

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:  # noqa: ASYNC109
        if not self.flow_active:
            await self.wait(self.can_resume_flow)
        for work in await self.app.read_loop.next():
            tp = TP(*work.slices[0].claim.partition)
            # Offset 0, because Faust drops a message whose offset is below the last one's.
            fields = (*tp, 0, 0.0, 0, (), None, work, None, 0, 0, tp)
            yield tp, ConsumerMessage(*fields, generation_id=self.app.consumer_generation_id)

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Disable Faust's check for stalls, which relies on acks. We send none."""


class _Transport(driver.Transport):  # type: ignore[misc]
    Consumer = _Consumer


class _PassThrough(faust.Schema):  # type: ignore[misc]
    def loads_key(self, app: Any, message: ConsumerMessage, **_: Any) -> None:
        return None

    def loads_value(self, app: Any, message: ConsumerMessage, **_: Any) -> Any:
        return message.value


class _NoProducer(faust.App.BootStrategy):  # type: ignore[misc]
    enable_kafka_producer = False


class BatchApp(faust.App):  # type: ignore[misc]
    """A Faust app whose consumer takes its messages from a `ReadLoop`."""

    BootStrategy = _NoProducer

    def __init__(self, settings: TransportSettings, read_loop: ReadLoop) -> None:
        self.transport_settings = settings
        self.read_loop = read_loop
        super().__init__(
            settings.name,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            stream_recovery_delay=0,
        )

    def works(self, *topics: str) -> Any:
        """Return the channel of the `Work` fetched from `topics`."""
        return self.topic(*topics, schema=_PassThrough(), acks=False)

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """Do nothing: there are no Faust tables to keep on disk."""

    async def _producer_flush(self, logger: Any) -> None:
        """Do nothing: Faust's producer is never started."""

    async def on_stop(self) -> None:
        await self.read_loop.release()
        await super().on_stop()

    async def run(self) -> None:
        """Start the app, and return when it stops. Raise the cause of a crash, which Faust only records."""
        await self.start()
        await self.wait_until_stopped()
        if self.crash_reason is not None:
            raise self.crash_reason
