"""The worker's read loop: claim the assigned partitions, fetch, hand out work, wait for it, commit offsets.

An iteration hands out work only once all earlier work has ended. So a partition has one slice in flight, and
no batch overtakes another. After any error the claims concerned are dropped and made again, which seeks back
to the last offset known to be finished.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.structs import OffsetAndMetadata

from streams.transport.consumer.fetching import Fetch, fetch, seek
from streams.transport.consumer.progress import Progress
from streams.transport.consumer.work import Claim, Reader, Slice, Work
from streams.transport.errors import TRANSIENT_ERRORS, describe_error
from streams.transport.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, Topic

log = logging.getLogger("nextclick")

T = TypeVar("T")

_IDLE_S = 0.05
_RETRY_S = 0.5
_WARN_EVERY_S = 10.0
_WORK_DEADLINE_S = 120.0
_COMMIT_EVERY_S = 1.0
_RELEASE_S = 2.5  # the wait for running work, out of the five seconds that a worker has to stop
_CHECK_TOPICS_EVERY_S = 0.1  # less than it takes to delete, create and fill a topic


class ConsumerCall(Protocol):
    """Runs a coroutine function with the consumer as its argument, on the consumer's own thread."""

    def __call__(self, step: Callable[[AIOKafkaConsumer], Coroutine[Any, Any, T]], /) -> Awaitable[T]: ...


class ReadLoop:
    """The driver calls `assign` and `release` on a rebalance, and `next` in a loop.

    `failure` gets the first error that is not transient, on which the worker must stop.
    """

    def __init__(self, group: str, cluster: Cluster, readers: Sequence[Reader]) -> None:
        self._group = group
        self._cluster = cluster
        self._readers = {topic: reader for reader in readers for topic in reader.topics}
        self._call: ConsumerCall
        self._assigned: set[TopicPartition] | None = None
        self._generation = 0  # raised whenever all claims are dropped
        self._claims: dict[TopicPartition, Claim] = {}
        self._topics: dict[str, Topic] = {}
        self._works: list[Work[Any]] = []
        self._committing: asyncio.Task[None] | None = None
        self._checked_at = self._committed_at = 0.0
        self._warned_at: dict[type, float] = {}
        self._lag_and_silence = 0, 0.0
        # Keyed by first lost offset, so that a range found again by a later claim counts once.
        self._losses: dict[tuple[TopicPartition, int], int] = {}
        self.transient_errors = Counter(kafka=0, redis=0, other=0)
        self.progress = Progress()
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def assign(self, partitions: Iterable[TopicPartition], call: ConsumerCall) -> None:
        """Take a new assignment. Running work is failed, and `next` claims the partitions afresh."""
        self._abandon()
        self._assigned, self._call = set(partitions), call

    def lost(self) -> dict[str, int]:
        """Return how many offsets of each topic this worker has found deleted or truncated."""
        lost = dict.fromkeys(self._readers, 0)
        for (partition, _), offsets in self._losses.items():
            lost[partition.topic] += offsets
        return lost

    async def release(self) -> None:
        """Give up all partitions. Wait briefly for running work, and commit what has finished."""
        self._assigned = None
        self.progress.record_blocked("waiting for the group to share out partitions")
        if self._works:
            await asyncio.wait([work.done for work in self._works], timeout=_RELEASE_S)
        await self._commit_and_abandon()

    async def next(self) -> list[Work[Any]]:
        """Wait for the work that was last returned, and return the next, which may be none."""
        try:
            prefetched = await self._wait_and_prefetch()
            generation = self._generation
            await self._claim_assigned()
            slices = self._accept_fetch(prefetched or await self._fetch())
            await self._check_topics()
            if generation == self._generation and self._assigned:
                self._works = list(self._as_works([piece for piece in slices if not piece.claim.dropped]))
                return self._works
            if slices or generation != self._generation:
                await self._commit_and_abandon()
        except Exception as error:
            await self._commit_and_abandon()
            await self.report(error)
        return []

    async def report(self, error: Exception) -> None:
        """Count and log a transient error, or set `failure` for any other. Then pause before the retry."""
        if isinstance(error, TRANSIENT_ERRORS):
            self.progress.record_blocked(cause := describe_error(error))
            server = next((name for name in self.transient_errors if cause.lower().startswith(name)), "other")
            self.transient_errors[server] += 1
            if time.monotonic() - self._warned_at.get(type(error), -_WARN_EVERY_S) >= _WARN_EVERY_S:
                self._warned_at[type(error)] = time.monotonic()
                log.warning("%s; trying again", cause)
        elif not self.failure.done():
            self.failure.set_exception(error)
        await asyncio.sleep(_RETRY_S)

    async def _commit_and_abandon(self) -> None:
        """Commit what is finished, and drop every claim: the consumer may be past records not handed out."""
        committing = self._commit_offsets(list(self._claims.values()))
        self._abandon()
        with suppress(TimeoutError):
            await asyncio.wait_for(committing, 0.5)

    def _abandon(self) -> None:
        self._generation += 1
        for work in self._works:
            work.end(TimeoutError("a batch was cut short"))
        self._drop(self._claims.values())

    def _drop(self, claims: Iterable[Claim]) -> None:
        for claim in list(claims):
            claim.dropped = True
            del self._claims[claim.partition]

    async def _wait_for_works(self) -> None:
        """Wait for the running work, drop the claims that failed, and commit offsets once a second."""
        async with asyncio.timeout(_WORK_DEADLINE_S):
            errors = [await asyncio.shield(work.done) for work in self._works]
        self._works = []
        if errors and not any(errors):
            self._record_progress()
        self._drop(claim for claim in self._claims.values() if claim.dropped)
        for error in {type(error): error for error in errors if error}.values():
            await self.report(error)
        idle = self._committing is None or self._committing.done()
        if idle and time.monotonic() - self._committed_at > _COMMIT_EVERY_S:
            self._committed_at = time.monotonic()
            self._committing = asyncio.create_task(self._commit_offsets(list(self._claims.values())))

    async def _commit_offsets(self, claims: Sequence[Claim]) -> None:
        moved = {claim: claim.offset for claim in claims if claim.offset > claim.committed}
        offsets = {claim.partition: OffsetAndMetadata(at, claim.metadata) for claim, at in moved.items()}
        if offsets:
            try:
                await self._call(
                    lambda consumer: asyncio.wait_for(consumer.commit(offsets), REQUEST_TIMEOUT_S)
                )
            except TRANSIENT_ERRORS as error:
                log.debug("offsets not committed: %r", error)  # harmless: repeats are dropped later
            else:
                for claim, offset in moved.items():
                    claim.committed = offset

    async def _check_topics(self, *, now: bool = False) -> None:
        """Drop the claims on topics that were re-created or resized.

        Called after a fetch, this confirms that its records are from the topic that was claimed.
        """
        if now or time.monotonic() - self._checked_at > _CHECK_TOPICS_EVERY_S:
            before, self._topics = self._topics, await self._cluster.describe(self._readers)
            self._checked_at = time.monotonic()
            changed = {name for name, topic in before.items() if self._topics.get(name) != topic}
            self._drop(claim for claim in self._claims.values() if claim.partition.topic in changed)

    async def _claim_assigned(self) -> None:
        """Claim each assigned partition that has no claim, and seek to the claim's offset."""
        if not (missing := (self._assigned or set()) - self._claims.keys()):
            return
        await self._check_topics(now=True)
        sizes = {name: topic.partitions for name, topic in self._topics.items()}
        if not (wanted := sorted(p for p in missing if p.partition < sizes.get(p.topic, 0))):
            return
        # Check that Kafka answers. A worker that is cut off may have lost its partitions without
        # knowing, and must not fence their new owner.
        await self._call(lambda consumer: consumer.end_offsets(wanted))
        committed = await self._cluster.committed(self._group, wanted)
        claims = [
            await self._readers[p.topic].claim(p, self._topics[p.topic], committed.get(p)) for p in wanted
        ]
        self._claims.update(zip(wanted, claims, strict=True))
        self._losses |= await self._call(lambda consumer: seek(consumer, claims))
        log.info("reading %d partitions", len(self._claims))

    async def _wait_and_prefetch(self) -> Fetch | None:
        """Wait for the running work. Under a backlog, fetch the next records meanwhile and return them."""
        if not (self._works and self._lag_and_silence[0]):
            await self._wait_for_works()
            return None
        # Wait for both, or a late fetch could consume records after the next claim's seek.
        waited, fetched = await asyncio.gather(self._wait_for_works(), self._fetch(), return_exceptions=True)
        if isinstance(waited, BaseException):
            raise waited
        if isinstance(fetched, BaseException):
            raise fetched
        return fetched

    async def _fetch(self) -> Fetch | None:
        if (claims := list(self._claims.values())) and self._assigned is not None:
            return await self._call(lambda consumer: fetch(consumer, claims))
        if self._assigned == set():  # there are more workers than partitions
            self.progress.record_progress(0, 0, rebuilding=False)
        await asyncio.sleep(_IDLE_S)
        return None

    def _accept_fetch(self, fetched: Fetch | None) -> list[Slice[Claim]]:
        """Record the lag, and return the slices that hold records. No earlier work may be running."""
        if fetched is None:
            return []
        self._lag_and_silence = fetched.lag, fetched.silence_s
        if not fetched.lag and not any(piece.records for piece in fetched.slices):
            self._record_progress()
        for claim, records, next_offset in fetched.slices:
            if not records and not claim.dropped:
                claim.offset = next_offset  # past transaction markers and aborted records
        return [piece for piece in fetched.slices if piece.records]

    def _record_progress(self) -> None:
        """Mark the worker healthy after finished work, or an empty fetch with no lag.

        A fetch with records does not count, as it may be the retry of work that keeps failing.
        """
        claims = self._claims.values()
        if self._assigned and claims and not any(claim.dropped for claim in claims):
            self.progress.record_progress(*self._lag_and_silence, any(claim.rebuilding for claim in claims))

    def _as_works(self, slices: Sequence[Slice[Claim]]) -> Iterator[Work[Claim]]:
        """Group each reader's slices into works of about `work_bytes`.

        Small slices then share the fixed cost of a batch, and large ones overlap their waits for servers.
        """
        for reader in dict.fromkeys(self._readers.values()):
            together, size = [], 0
            for piece in slices:
                if piece.claim.partition.topic in reader.topics:
                    together.append(piece)
                    size += _estimate_bytes(piece.records)
                    if size >= reader.work_bytes:
                        yield Work(together)
                        together, size = [], 0
            if together:
                yield Work(together)


def _estimate_bytes(records: Sequence[ConsumerRecord]) -> int:
    return len(records) * len(records[len(records) // 2].value or b"")
