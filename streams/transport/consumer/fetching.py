"""The seeks and fetches of the read loop. They run on the consumer's own thread."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition

from streams.transport.consumer.work import Claim, Slice

log = logging.getLogger("nextclick")

_POLL_MS = 250
_TRIES_FOR_END, _RETRY_S = 60, 0.5


class Fetch(NamedTuple):
    slices: list[Slice[Claim]]  # one for each claim, with records or without
    lag: int  # records that Kafka holds after them
    silence_s: float  # the longest time since a partition's broker last answered


async def fetch(consumer: AIOKafkaConsumer, claims: Sequence[Claim]) -> Fetch:
    """Fetch once from the claimed partitions."""
    partitions = [claim.partition for claim in claims]
    consumer.resume(*consumer.paused())
    records = await consumer.getmany(*partitions, timeout_ms=_POLL_MS)
    slices = [Slice(c, records.get(c.partition, ()), await consumer.position(c.partition)) for c in claims]
    lag = sum(max(0, (consumer.last_stable_offset(c.partition) or 0) - offset) for c, _, offset in slices)
    if records and not lag:
        # Caught up, so stop aiokafka's prefetch. It would return with the first new record, and the
        # others that arrive during this work would wait for one more iteration.
        consumer.pause(*partitions)
    answered_ms = min(consumer.last_poll_timestamp(partition) or 0 for partition in partitions)
    return Fetch(slices, lag, time.time() - answered_ms / 1000)


async def seek(consumer: AIOKafkaConsumer, claims: Sequence[Claim]) -> dict[tuple[TopicPartition, int], int]:
    """Seek to each claim's offset. Return the sizes of the lost ranges, by partition and first offset."""
    partitions, losses = [claim.partition for claim in claims], {}
    firsts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
    # A new leader's end offset lags briefly. Mistaking that for truncation would apply clicks twice.
    for _ in range(_TRIES_FOR_END):
        if all(max(claim.offset, claim.committed) <= ends[claim.partition] for claim in claims):
            break
        await asyncio.sleep(_RETRY_S)
        ends = await consumer.end_offsets(partitions)
    for claim in claims:
        if lost := _clamp_offset(claim, firsts[claim.partition], ends[claim.partition]):
            losses[claim.partition, lost.start] = len(lost)
        consumer.seek(claim.partition, claim.offset)
    return losses


def _clamp_offset(claim: Claim, first: int, end: int) -> range:
    """Move a claim's offset into the range that the partition holds, and return the lost offsets."""
    (topic, number), lost = claim.partition, range(0)
    if 0 <= (read_until := max(claim.read_until, claim.committed)) < first:
        lost = range(read_until, first)
        log.error(
            "LOST: offsets %d to %d of %s partition %d were deleted unread; raise its retention",
            *(read_until, first - 1, topic, number),
        )
    elif claim.rebuilding and claim.offset < first:
        log.warning("%s partition %d starts at offset %d: older events are not rebuilt", topic, number, first)
    if (reached := max(claim.offset, claim.committed)) > end:
        lost = range(end, reached)
        log.error("LOST: Kafka has cut %s partition %d back to offset %d; reading on", topic, number, end)
        claim.rewound(end)
    claim.offset = max(claim.offset, first)
    return lost
