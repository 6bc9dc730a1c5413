"""The visitor state stage: reads the events topic, applies it to the visitors' states, and commits them."""

import asyncio
import math
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata
from numpy.typing import NDArray

from streams.erasure.ledger import Erasures
from streams.errors import NextclickError
from streams.jit.json_writer import Documents
from streams.jit.strings import texts_of
from streams.positions import MAX_ROWS
from streams.repartition.batch import RepartitionedBatch, gather, outcomes
from streams.settings import BehaviourSettings, TransportSettings
from streams.state.store import Commit, Lease, StateStore
from streams.transport.consumer.work import Claim, Work
from streams.transport.kafka.cluster import Topic
from streams.transport.one_thread import OneThread
from streams.visitors.behaviour import Applied, Behaviour
from streams.visitors.clock import StreamClock
from streams.visitors.output import write_summaries
from streams.visitors.views import Views

LATENCIES_MS = (5, 10, 25, 50, 100, 250, 1000, 10_000, math.inf)
_MAX_WAIT_MS = 31 * 86_400_000  # beyond it, the record's time is in seconds or is an old event's


@dataclass(eq=False)
class OwnedPartition(Claim):
    """A claim on a partition of the events topic, with the lease on its state in Redis."""

    lease: Lease
    answered_until: int  # records before this offset already have output, and only rebuild state
    ticked_until: int = 0  # the offset after the last tick sent

    def rewound(self, end: int) -> None:
        self.answered_until = min(self.answered_until, end)
        super().rewound(end)


class AppliedWork(NamedTuple):
    """The result of applying a `Work`, whose output is not yet sent and whose states are not committed."""

    work: Work[OwnedPartition]
    arrivals: RepartitionedBatch
    visitors: list[list[str]]  # by slice
    applied: Applied
    views: Views  # those that need a list
    summary_keys: pa.StringArray
    summaries: list[bytes]

    @property
    def partitions(self) -> NDArray[np.int32]:
        return np.array([piece.claim.lease.partition for piece in self.work.slices], np.int32)


def state_lifetime(settings: BehaviourSettings) -> timedelta:
    """Return how long Redis and the events topic keep data.

    It only frees space. The engine expires visitors itself, by event time.
    """
    return settings.visitor_expiry + timedelta(days=1)


def check_layout(settings: TransportSettings, topic: Topic, stored: Topic | None) -> None:
    """Raise an error if the events topic's id or partition count is not what the state was built from."""
    if stored and stored != topic:
        cause = (
            f"went from {stored.partitions} to {topic.partitions} partitions, which misplaces visitors"
            if stored.id == topic.id
            else "is not the one that Redis was filled from"
        )
        raise NextclickError(
            f"the topic {settings.events} {cause}; "
            "set another NEXTCLICK_NAME to start afresh from the click topics"
        )


class VisitorStateStage:
    """Applies events to visitors' states. It caches none: Redis has the only copy, so none goes stale."""

    def __init__(
        self,
        settings: TransportSettings,
        behaviour: BehaviourSettings,
        store: StateStore,
        erasures: Erasures,
        thread: OneThread,
        caught_up: Callable[[], bool],
    ):
        self.thread = thread
        self.topics: Sequence[str] = (settings.events,)
        self.work_bytes = settings.fetch_bytes // 2
        self.partitions: dict[int, OwnedPartition] = {}
        self.clock = StreamClock()
        self._settings = settings
        self._behaviour = Behaviour(behaviour)
        self._lifetime = state_lifetime(behaviour)
        self._store = store
        self._erasures = erasures
        self._caught_up = caught_up
        self._documents = Documents()

    async def claim(
        self, partition: TopicPartition, topic: Topic, committed: OffsetAndMetadata | None
    ) -> Claim:
        """Fence the partition's previous owner, and resume at the offset that Redis holds."""
        number = partition.partition
        check_layout(self._settings, topic, await asyncio.to_thread(self._store.layout, number))
        if committed and committed.metadata:  # this check works even if Redis was emptied
            check_layout(self._settings, topic, Topic.parse(committed.metadata))
        lease = await asyncio.to_thread(self._store.claim, number, topic, self._behaviour.rules)
        self.clock.resume(lease.clock_ms)
        answered = committed.offset if committed else -1
        self.partitions[number] = OwnedPartition(
            partition,
            offset=lease.offset,
            committed=answered,
            metadata=str(topic),
            read_until=lease.offset or -1,
            lease=lease,
            answered_until=answered,
        )
        return self.partitions[number]

    def apply(self, work: Work[OwnedPartition]) -> AppliedWork:
        """Load the work's visitors and apply its events to them. Blocks on Redis."""
        claims = [piece.claim for piece in work.slices]
        next_seqs = [claim.lease.next_seq for claim in claims]
        arrivals = gather(
            [
                (((r.offset, r.value) for r in piece.records), piece.claim.lease.high_water_marks)
                for piece in work.slices
            ],
            self._erasures,
            next_seqs,
        )
        for claim, next_seq in zip(claims, next_seqs, strict=True):
            claim.lease.next_seq = next_seq
        ids, bounds = arrivals.visitors.ids.to_pylist(), pairwise(arrivals.visitor_bounds)
        visitors = [ids[first:end] for first, end in bounds]
        states = self._store.load([(claim.lease, own) for claim, own in zip(claims, visitors, strict=True)])
        # An erasure that was recorded under an earlier `name` has no row on this events topic.
        cutoffs_ms = self._erasures.cutoffs_of(arrivals.visitors.ids) if len(self._erasures) else None
        applied = self._behaviour.apply(
            arrivals.batch, arrivals.visitors, states, arrivals.clock_ms, cutoffs_ms
        )

        users, views, closed = arrivals.batch["user_id"], applied.views, applied.summaries
        summaries = self._documents.render(
            int(closed.total[0]), lambda out: write_summaries(closed, views, texts_of(users), out)
        )
        rows = closed.rows["row"][1 : len(summaries) + 1]
        if any(claim.offset < claim.answered_until for claim in claims):
            unanswered = (
                arrivals.position
                >= np.array([claim.answered_until for claim in claims])[arrivals.part] * MAX_ROWS
            )
            views = views._replace(rows=views.rows[unanswered[views.rows["row"]]])
            summaries, rows = [summaries[i] for i in np.flatnonzero(unanswered[rows])], rows[unanswered[rows]]
        return AppliedWork(work, arrivals, visitors, applied, views, users.take(rows), summaries)

    async def commit(self, change: AppliedWork, statistics: Counter[str]) -> None:
        """Write the states, offsets and statistics to Redis. Call it once the output is delivered."""
        statistics.update(lists=len(change.views.rows), summaries=len(change.summaries))
        now_ms = time.time_ns() // 1_000_000
        self.clock.observe(change.applied.views, now_ms)
        if self._caught_up():
            self.clock.settle(now_ms)
        for since_ms, events in change.arrivals.waits if len(change.views.rows) else ():
            waited_ms = max(0, now_ms - since_ms)  # a producer's clock may be ahead
            if waited_ms > _MAX_WAIT_MS:
                continue
            statistics[f"latency_ms:{LATENCIES_MS[bisect_left(LATENCIES_MS, waited_ms)]}"] += events
            statistics["waited_ms"] += waited_ms * events
        await self.thread.call(self._store_change, change, statistics, self.clock.now_ms)

    def _store_change(self, change: AppliedWork, statistics: Counter[str], clock_ms: int) -> None:
        arrivals, applied = change.arrivals, change.applied
        due_ms, bounds, commits = applied.due_ms.tolist(), pairwise(arrivals.visitor_bounds), []
        parts = zip(
            change.work.slices, outcomes(arrivals, applied.views), change.visitors, bounds, strict=True
        )
        for (claim, _, offset), counts, visitors, (first, end) in parts:
            claim.lease.clock_ms = clock_ms
            states = applied.states[first:end]
            commits.append(
                (claim.lease, Commit(offset, counts, visitors, states, due_ms[first:end], statistics))
            )
            statistics = Counter()  # they cover the whole work, so only its first partition stores them
        self._store.commit(commits, self._lifetime)
