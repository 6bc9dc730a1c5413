"""Closes idle sessions by writing ticks to the events topic, so that a replay closes the same ones."""

import time
from collections.abc import Sequence

from streams.events import Kind
from streams.repartition.codec import control_rows, pack
from streams.settings import BehaviourSettings, milliseconds
from streams.stages.events_topic import send_events
from streams.stages.visitor_state import OwnedPartition, VisitorStateStage
from streams.state.store import StateStore
from streams.transport.consumer.read_loop import ReadLoop
from streams.transport.errors import FencedError
from streams.transport.kafka.producer import Producer
from streams.visitors.sessions import END_OF_TIME

TICK_EVERY_S = 0.25  # short, because sessions that close together delay the clicks behind them
_MAX_STEP_S = 2.0
_MAX_VISITORS = 5_000  # of one partition at a time


class SessionCloser:
    def __init__(
        self,
        settings: BehaviourSettings,
        stage: VisitorStateStage,
        read_loop: ReadLoop,
        store: StateStore,
        producer: Producer,
    ):
        self._gap_ms = milliseconds(settings.session_gap)
        self._stage = stage
        self._read_loop = read_loop
        self._store = store
        self._producer = producer
        self._ticked_at = time.monotonic()

    async def tick(self) -> None:
        """Advance the stream clock, and send a tick for each visitor whose session has timed out by it."""
        before, self._ticked_at = self._ticked_at, time.monotonic()
        if caught_up := self._read_loop.progress.caught_up:
            self._stage.clock.advance(round(min(self._ticked_at - before, _MAX_STEP_S) * 1000))
            self._stage.clock.settle(time.time_ns() // 1_000_000)
        claims = [
            claim
            for claim in self._stage.partitions.values()
            if not claim.dropped and claim.offset >= max(claim.answered_until, claim.ticked_until)
        ]
        try:
            await self._tick(claims, caught_up)
        except Exception as error:
            await self._read_loop.report(error)

    async def _tick(self, claims: Sequence[OwnedPartition], caught_up: bool) -> None:
        clock, leases = self._stage.clock, [claim.lease for claim in claims]
        for lease in leases:
            lease.clock_ms = clock.now_ms
        # In a backlog some partitions are read ahead of others, whose sessions must not close early.
        now_ms = clock.now_ms if caught_up else clock.median_ms
        # When a log has ended, its last visitors may lie days ahead of the clock.
        until_ms = END_OF_TIME if clock.quiet_ms > self._gap_ms else now_ms
        try:
            found = await self._stage.thread.call(self._store.due, leases, until_ms, _MAX_VISITORS)
        except Exception as error:
            for claim in claims:  # an idle worker, too, must notice that Redis is down or has lost writes
                claim.dropped |= (
                    not isinstance(error, FencedError) or error.partition == claim.lease.partition
                )
            raise
        ticks = {
            lease.partition: pack(
                control_rows(Kind.TICK, list(due), [max(now_ms, ms) for ms in due.values()]), []
            )
            for lease, due in zip(leases, found, strict=True)
            if due
        }
        ends = await send_events(self._producer, self._stage.topics[0], ticks) if ticks else {}
        for claim in claims:
            claim.ticked_until = ends.get(claim.lease.partition, claim.ticked_until)
