"""Dead letters: a rejected record's bytes, with headers that say where it was and what is wrong."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self

from aiokafka import ConsumerRecord

from streams.events import EventBatch, Kind
from streams.transport.kafka.batching import Message
from streams.transport.kafka.producer import Producer

_CUT_BYTES = 256 * 1024
_CUT = "cut", b"true"
_NUMBERS = ("partition", "offset", "timestamp", "attempt")


class DeadLetter(NamedTuple):
    key: bytes | None
    value: bytes | None
    topic: str
    partition: int
    offset: int
    timestamp: int
    attempt: int = 0  # how often it was re-sent
    reason: str = ""
    detail: str = ""
    indexes: str = ""  # of the rejected events, with commas; empty if none of the record's events went on
    cut: bool = False  # the key or value was truncated to fit the topic

    @classmethod
    def of(cls, record: ConsumerRecord) -> Self:
        return cls(record.key, record.value, record.topic, record.partition, record.offset, record.timestamp)

    @classmethod
    def read(cls, record: ConsumerRecord) -> Self | None:
        """Parse a record of the dead-letter topic. Return None if nextclick did not write it."""
        try:
            texts = {name: (text or b"").decode() for name, text in record.headers if name in cls._fields[2:]}
            fields: dict[str, Any] = (
                texts | {name: int(texts[name]) for name in _NUMBERS} | {"cut": "cut" in texts}
            )
            return cls(record.key, record.value, **fields)
        except (KeyError, TypeError, ValueError):
            return None

    def message(self) -> Message:
        headers = [(name, str(getattr(self, name)).encode()) for name in self._fields[2:-1]]
        return self.key, self.value, [*headers, _CUT] if self.cut else headers


def dead_letters_for(batch: EventBatch, dead_letter_of: Callable[[int], DeadLetter]) -> list[DeadLetter]:
    """Return a dead letter for each record that has a rejected event, with the first such event's cause.

    `dead_letter_of` takes a record's number in the batch, and returns its dead letter with no cause yet.
    """
    rejected = batch["kind"].to_numpy() == Kind.REJECTED
    if not rejected.any():
        return []
    forwarded = set(batch["record"].to_numpy()[~rejected].tolist())
    rows = batch.filter(rejected).select(["record", "index", "event_type", "query"]).to_pylist()
    dead_letters = []
    for number, group in groupby(rows, itemgetter("record")):
        dead_letter, own = dead_letter_of(number), list(group)
        indexes = ",".join(str(row["index"]) for row in own) if number in forwarded else dead_letter.indexes
        dead_letters.append(
            dead_letter._replace(reason=own[0]["event_type"], detail=own[0]["query"], indexes=indexes)
        )
    return dead_letters


async def send_dead_letters(producer: Producer, topic: str, dead_letters: Sequence[DeadLetter]) -> None:
    """Send dead letters. One that is too large is truncated; its headers still locate the original."""
    if dead_letters:
        count, by_partition = await producer.partitions(topic), defaultdict(list)
        for dead_letter in dead_letters:
            by_partition[dead_letter.partition % count].append(dead_letter.message())
        await producer.send(topic, by_partition, _cut)


def _cut(message: Message) -> list[Message]:
    key, value, headers = message
    if not (longest := max(len(key or b""), len(value or b""))):
        return []
    size = min(_CUT_BYTES, longest // 2)
    return [(key and key[:size], value and value[:size], headers if _CUT in headers else [*headers, _CUT])]
