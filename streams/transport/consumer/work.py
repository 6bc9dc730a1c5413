"""The units that the consumer hands to agents: a claim on a partition, and work fetched under claims."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.structs import OffsetAndMetadata
from redis.exceptions import RedisClusterException, RedisError

from streams.transport.kafka.cluster import Topic
from streams.transport.redis.store import FencedError

# What a server's absence or a change of owner raises. The answer is always to claim again and re-read.
TRANSIENT_ERRORS = (KafkaError, RedisError, RedisClusterException, FencedError, TimeoutError, ConnectionError)


def describe_error(error: Exception) -> str:
    if isinstance(error, KafkaError):
        return f"Kafka: {error}"
    if isinstance(error, RedisError | RedisClusterException | FencedError):
        return f"Redis: {error}"
    return str(error) or "Kafka took too long to answer"


@dataclass(eq=False)
class Claim:
    """This worker's hold on a partition. After any doubt it is dropped, and made anew from the servers."""

    partition: TopicPartition
    offset: int  # everything before it is finished
    committed: int  # the group's offset, or -1
    note: str  # committed with the offset, to tell what it is an offset of
    read_until: int  # by what Redis holds, which outlives the group's offsets; or -1
    dropped: bool = field(default=False, init=False)

    @property
    def rebuilding(self) -> bool:
        """Whether it is reading again what the group has answered, because Redis went back."""
        return self.offset < self.committed

    def rewound(self, end: int) -> None:
        """Take note that Kafka has lost the partition's tail, and will give out its offsets again."""
        self.offset, self.committed = min(self.offset, end), -1


AnyClaim = TypeVar("AnyClaim", bound=Claim)


class Slice(NamedTuple, Generic[AnyClaim]):
    claim: AnyClaim
    records: Sequence[ConsumerRecord]
    next_offset: int


class Work(Generic[AnyClaim]):
    """Slices of some partitions. No more is read until `done`, so a partition has one slice in flight."""

    def __init__(self, slices: Sequence[Slice[AnyClaim]]) -> None:
        self.slices = slices
        self.done: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._finishing: asyncio.Task[None] | None = None

    def is_within(self, records: int, size: int) -> bool:
        """Whether it has at most so many records, and bytes in their values."""
        return (
            sum(len(piece.records) for piece in self.slices) <= records
            and sum(len(record.value or b"") for piece in self.slices for record in piece.records) <= size
        )

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Fail the work on an error, which must not reach Faust: it would restart the agent and read on."""
        try:
            yield
        except Exception as error:
            self.end(error)

    def finish_with(self, last_step: Coroutine[Any, Any, None]) -> None:
        """End the work when `last_step` ends, and free the agent for the next meanwhile."""

        async def finish() -> None:
            with self.attempt():
                await last_step
                for claim, _, next_offset in self.slices:
                    claim.offset = next_offset
                self.end(None)

        self._finishing = asyncio.create_task(finish())

    def end(self, error: Exception | None) -> None:
        if not self.done.done():
            for piece in self.slices if error else ():
                piece.claim.dropped = True
            self.done.set_result(error)


class Reader(Protocol):
    """The stage that reads some topics."""

    topics: Sequence[str]
    work_bytes: int  # slices are put together in one work until it holds this much

    async def claim(
        self, partition: TopicPartition, topic: Topic, committed: OffsetAndMetadata | None
    ) -> Claim: ...
