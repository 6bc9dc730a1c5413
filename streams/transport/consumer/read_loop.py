"""Reading in rounds: claim what is assigned, fetch, hand out the work, wait for it, commit offsets."""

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
from streams.transport.consumer.work import TRANSIENT_ERRORS, Claim, Reader, Slice, Work, describe_error
from streams.transport.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, Topic

log = logging.getLogger("nextclick")

T = TypeVar("T")

_IDLE_S = 0.05
_RETRY_S = 0.5
_WARN_EVERY_S = 10.0
_WORK_DEADLINE_S = 120.0
_COMMIT_EVERY_S = 1.0
_RELEASE_S = 2.5  # for running work to end, of the five seconds in which a worker stops
_CHECK_TOPICS_EVERY_S = 0.1  # less than it takes to delete, create and fill a topic


class Calls(Protocol):
    """Runs a step with the consumer, on the consumer's own thread."""

    def __call__(self, step: Callable[[AIOKafkaConsumer], Coroutine[Any, Any, T]], /) -> Awaitable[T]: ...


class ReadLoop:
    def __init__(self, group: str, cluster: Cluster, readers: Sequence[Reader]) -> None:
        self._group = group
        self._cluster = cluster
        self._readers = {topic: reader for reader in readers for topic in reader.topics}
        self._call: Calls
        self._assigned: set[TopicPartition] | None = None
        self._generation = 0
        self._claims: dict[TopicPartition, Claim] = {}
        self._topics: dict[str, Topic] = {}
        self._works: list[Work[Any]] = []
        self._committing: asyncio.Task[None] | None = None
        self._checked_at = self._committed_at = 0.0
        self._warned_at: dict[type, float] = {}
        self._standing = 0, 0.0
        self._losses: dict[tuple[TopicPartition, int], int] = {}  # by their start: each claim finds them anew
        self.faults = Counter(kafka=0, redis=0, other=0)  # those that passed, by server
        self.progress = Progress()
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def assign(self, partitions: Iterable[TopicPartition], call: Calls) -> None:
        self._abandon()
        self._assigned, self._call = set(partitions), call

    def lost(self) -> dict[str, int]:
        """Return how many offsets of each topic this worker has found gone."""
        lost = dict.fromkeys(self._readers, 0)
        for (partition, _), offsets in self._losses.items():
            lost[partition.topic] += offsets
        return lost

    async def release(self) -> None:
        """Give up all partitions, once the running work has ended or had its time."""
        self._assigned = None
        self.progress.held_up("waiting for the group to share out partitions")
        if self._works:
            await asyncio.wait([work.done for work in self._works], timeout=_RELEASE_S)
        await self._start_over()

    async def next(self) -> list[Work[Any]]:
        """Wait for the last round's work, and return the next round's."""
        try:
            ahead = await self._settle_and_fetch_ahead()
            generation = self._generation
            await self._claim_assigned()
            slices = self._take(ahead or await self._fetch())
            await self._check_topics()
            if generation == self._generation and self._assigned:
                self._works = list(self._as_works([piece for piece in slices if not piece.claim.dropped]))
                return self._works
            if slices or generation != self._generation:
                await self._start_over()
        except Exception as error:
            await self._start_over()
            await self.report(error)
        return []

    async def report(self, error: Exception) -> None:
        """Wait a passing fault out. Any other ends the worker."""
        if isinstance(error, TRANSIENT_ERRORS):
            self.progress.held_up(cause := describe_error(error))
            self.faults[next((name for name in self.faults if cause.lower().startswith(name)), "other")] += 1
            if time.monotonic() - self._warned_at.get(type(error), -_WARN_EVERY_S) >= _WARN_EVERY_S:
                self._warned_at[type(error)] = time.monotonic()
                log.warning("%s; trying again", cause)
        elif not self.failure.done():
            self.failure.set_exception(error)
        await asyncio.sleep(_RETRY_S)

    async def _start_over(self) -> None:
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

    async def _settle(self) -> None:
        async with asyncio.timeout(_WORK_DEADLINE_S):
            errors = [await asyncio.shield(work.done) for work in self._works]
        self._works = []
        if errors and not any(errors):
            self._note_progress()
        self._drop(claim for claim in self._claims.values() if claim.dropped)
        for error in {type(error): error for error in errors if error}.values():
            await self.report(error)
        idle = self._committing is None or self._committing.done()
        if idle and time.monotonic() - self._committed_at > _COMMIT_EVERY_S:
            self._committed_at = time.monotonic()
            self._committing = asyncio.create_task(self._commit_offsets(list(self._claims.values())))

    async def _commit_offsets(self, claims: Sequence[Claim]) -> None:
        moved = {claim: claim.offset for claim in claims if claim.offset > claim.committed}
        offsets = {claim.partition: OffsetAndMetadata(at, claim.note) for claim, at in moved.items()}
        if offsets:
            try:
                await self._call(
                    lambda consumer: asyncio.wait_for(consumer.commit(offsets), REQUEST_TIMEOUT_S)
                )
            except TRANSIENT_ERRORS as error:
                log.debug("offsets not committed: %r", error)  # what is read again is known as a repeat
            else:
                for claim, offset in moved.items():
                    claim.committed = offset

    async def _check_topics(self, *, now: bool = False) -> None:
        """Drop the claims on topics that were re-created. After a fetch, this vouches for its records."""
        if now or time.monotonic() - self._checked_at > _CHECK_TOPICS_EVERY_S:
            before, self._topics = self._topics, await self._cluster.describe(self._readers)
            self._checked_at = time.monotonic()
            changed = {name for name, topic in before.items() if self._topics.get(name) != topic}
            self._drop(claim for claim in self._claims.values() if claim.partition.topic in changed)

    async def _claim_assigned(self) -> None:
        if not (missing := (self._assigned or set()) - self._claims.keys()):
            return
        await self._check_topics(now=True)
        sizes = {name: topic.partitions for name, topic in self._topics.items()}
        if not (wanted := sorted(p for p in missing if p.partition < sizes.get(p.topic, 0))):
            return
        # A consumer that cannot reach Kafka may have been replaced unawares, and must fence nobody.
        await self._call(lambda consumer: consumer.end_offsets(wanted))
        committed = await self._cluster.committed(self._group, wanted)
        claims = [
            await self._readers[p.topic].claim(p, self._topics[p.topic], committed.get(p)) for p in wanted
        ]
        self._claims.update(zip(wanted, claims, strict=True))
        self._losses |= await self._call(lambda consumer: seek(consumer, claims))
        log.info("reading %d partitions", len(self._claims))

    async def _settle_and_fetch_ahead(self) -> Fetch | None:
        """Under a backlog, the next round's records are unpacked while this round's are worked on."""
        if not (self._works and self._standing[0]):
            await self._settle()
            return None
        # Both must end, or a late fetch would take records from under the next claim's seek.
        settled, fetched = await asyncio.gather(self._settle(), self._fetch(), return_exceptions=True)
        if isinstance(settled, BaseException):
            raise settled
        if isinstance(fetched, BaseException):
            raise fetched
        return fetched

    async def _fetch(self) -> Fetch | None:
        if (claims := list(self._claims.values())) and self._assigned is not None:
            return await self._call(lambda consumer: fetch(consumer, claims))
        if self._assigned == set():  # there are more workers than partitions
            self.progress.advanced(0, 0, rebuilding=False)
        await asyncio.sleep(_IDLE_S)
        return None

    def _take(self, fetched: Fetch | None) -> list[Slice[Claim]]:
        """Return the slices that hold records. No earlier work may be running."""
        if fetched is None:
            return []
        self._standing = fetched.lag, fetched.silence_s
        if not fetched.lag and not any(piece.records for piece in fetched.slices):
            self._note_progress()
        for claim, records, next_offset in fetched.slices:
            if not records and not claim.dropped:
                claim.offset = next_offset  # past transaction markers and aborted records
        return [piece for piece in fetched.slices if piece.records]

    def _note_progress(self) -> None:
        """Progress is work that ended well, or the word that there is none. A fetch alone may be a retry."""
        claims = self._claims.values()
        if self._assigned and claims and not any(claim.dropped for claim in claims):
            self.progress.advanced(*self._standing, any(claim.rebuilding for claim in claims))

    def _as_works(self, slices: Sequence[Slice[Claim]]) -> Iterator[Work[Claim]]:
        """Put small slices together to share a batch's overhead. Large ones overlap each other's waits."""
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
