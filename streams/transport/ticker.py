"""Closing idle sessions. The decision is written to the events topic, so that a replay decides the same."""

import asyncio
import time

from streams.events import Kind
from streams.packing import order_rows, pack
from streams.sessions import END_OF_TIME
from streams.settings import BehaviourSettings, milliseconds
from streams.transport.outbox import Outbox
from streams.transport.owner import OwnedPartition, Owner
from streams.transport.rounds import Rounds
from streams.transport.store import Store

TICK_EVERY_S = 1.0
_MOST_VISITORS = 20_000  # of one partition at a time


class Ticker:
    def __init__(
        self, settings: BehaviourSettings, owner: Owner, rounds: Rounds, store: Store, outbox: Outbox
    ):
        self._gap_ms = milliseconds(settings.session_gap)
        self._owner = owner
        self._rounds = rounds
        self._store = store
        self._outbox = outbox
        self._ticked_at = time.monotonic()

    async def tick(self) -> None:
        """Move the stream clock on, and send a tick to each visitor whose session it has passed."""
        before, self._ticked_at = self._ticked_at, time.monotonic()
        if self._rounds.progress.caught_up:
            self._owner.clock.advance(round(min(self._ticked_at - before, 2 * TICK_EVERY_S) * 1000))
        try:
            for claim in list(self._owner.partitions.values()):
                if not claim.dropped and claim.offset >= max(claim.silent_until, claim.ticked_until):
                    await self._tick(claim)
        except Exception as error:
            await self._rounds.report(error)

    async def _tick(self, claim: OwnedPartition) -> None:
        clock = self._owner.clock
        now_ms = claim.lease.clock_ms = clock.now_ms
        # When a log has ended, its last visitors may lie days ahead of the median.
        until_ms = END_OF_TIME if clock.quiet_ms > self._gap_ms else now_ms
        try:
            due = await asyncio.to_thread(self._store.due, claim.lease, until_ms, _MOST_VISITORS)
        except Exception:
            claim.dropped = True  # an idle worker, too, must notice that Redis has gone or gone back
            raise
        if due:
            rows = order_rows(
                Kind.TICK, [visitor for visitor, _ in due], [max(now_ms, due_ms) for _, due_ms in due]
            )
            topic, number = claim.partition
            offsets = await self._outbox.send_values(topic, {number: pack(rows, [])})
            claim.ticked_until = offsets[number]
