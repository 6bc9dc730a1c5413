"""What the read loop hands to agents: claims on partitions, and the work that is fetched under them."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.structs import OffsetAndMetadata

from streams.transport.kafka.cluster import Topic


@dataclass(eq=False)
class Claim:
    """This worker's position in an assigned partition.

    After an error it is dropped, and a new one is made from what Kafka and Redis hold.
    """

    partition: TopicPartition
    offset: int  # everything before it is finished
    committed: int  # the group's offset, or -1
    metadata: str  # committed with the offset, to identify the topic that it belongs to
    read_until: int  # the offset reached according to Redis, which outlives the group's offsets; or -1
    dropped: bool = field(default=False, init=False)

    @property
    def rebuilding(self) -> bool:
        """Whether it is re-reading records below the group's offset, because Redis lost writes."""
        return self.offset < self.committed

    def rewound(self, end: int) -> None:
        """Move back to `end`, because Kafka has truncated the partition and will reuse its offsets."""
        self.offset, self.committed = min(self.offset, end), -1


AnyClaim = TypeVar("AnyClaim", bound=Claim)


class Slice(NamedTuple, Generic[AnyClaim]):
    """The records of one fetch from one partition."""

    claim: AnyClaim
    records: Sequence[ConsumerRecord]
    next_offset: int


class Work(Generic[AnyClaim]):
    """Slices of one or more partitions, which an agent processes as a batch.

    `done` gets None or the error. The read loop hands out no more work until then.
    """

    def __init__(self, slices: Sequence[Slice[AnyClaim]]) -> None:
        self.slices = slices
        self.done: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._finishing: asyncio.Task[None] | None = None

    def is_within(self, records: int, size: int) -> bool:
        """Return whether it has at most `records` records, and at most `size` bytes in their values."""
        return (
            sum(len(piece.records) for piece in self.slices) <= records
            and sum(len(record.value or b"") for piece in self.slices for record in piece.records) <= size
        )

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Fail the work on an error. Faust must not see it: it would restart the agent and skip the work."""
        try:
            yield
        except Exception as error:
            self.end(error)

    def finish_with(self, last_step: Coroutine[Any, Any, None]) -> None:
        """Run `last_step` in the background, then advance the claims' offsets and end the work.

        The agent can take its next work meanwhile.
        """

        async def finish() -> None:
            with self.attempt():
                await last_step
                for claim, _, next_offset in self.slices:
                    claim.offset = next_offset
                self.end(None)

        self._finishing = asyncio.create_task(finish())

    def end(self, error: Exception | None) -> None:
        """End the work, unless it has ended. An error drops its claims, so its records are read again."""
        if not self.done.done():
            for piece in self.slices if error else ():
                piece.claim.dropped = True
            self.done.set_result(error)


class Reader(Protocol):
    """A stage that consumes some topics, and decides at which offset each of their partitions resumes."""

    topics: Sequence[str]
    work_bytes: int  # slices are added to a work until it holds this many bytes

    async def claim(
        self, partition: TopicPartition, topic: Topic, committed: OffsetAndMetadata | None
    ) -> Claim: ...
