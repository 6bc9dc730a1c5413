"""Stores snapshots of the live signals in a topic: their pieces in partition 0, an index in partition 1."""

import logging
import secrets
import zlib

import msgspec
from aiokafka import TopicPartition

from streams.settings import TransportSettings
from streams.signals.codec import SIGNALS_FORMAT, Stored, decode
from streams.transport.kafka.batching import Message
from streams.transport.kafka.cluster import Cluster
from streams.transport.kafka.producer import Producer
from streams.transport.kafka.scan import scanning

log = logging.getLogger("nextclick")

_PIECES, _INDEX = 0, 1
_PIECE_BYTES = 500_000
_TRIES = 3


class _Entry(Stored):
    """A record of the index. It is written once all of a snapshot's pieces are delivered."""

    key: bytes  # the record key of its pieces, which may be interleaved with another writer's
    first: int  # an offset at or before the first piece
    crc: int
    signals_offset: int  # where to resume reading the signals topic


async def write_snapshot(
    producer: Producer, topic: str, layout: str, snapshot: bytes, signals_offset: int
) -> None:
    key = secrets.token_bytes(8)
    first = (await producer.send(topic, {_PIECES: [(key, b"", [])]}))[_PIECES] - 1
    pieces = (snapshot[at : at + _PIECE_BYTES] for at in range(0, len(snapshot), _PIECE_BYTES))
    await producer.send(topic, {_PIECES: ((key, piece, []) for piece in pieces)}, _split_piece)
    entry = _Entry(SIGNALS_FORMAT, layout, key, first, zlib.crc32(snapshot), signals_offset)
    await producer.send(topic, {_INDEX: [(None, msgspec.msgpack.encode(entry), [])]})


def _split_piece(message: Message) -> list[Message]:
    key, piece, _ = message
    half = len(piece or b"") // 2
    return [(key, piece[:half], []), (key, piece[half:], [])] if piece and half else []


async def read_snapshot(
    settings: TransportSettings, cluster: Cluster, layout: str
) -> tuple[bytes, int] | None:
    """Return the newest complete snapshot, and the offset at which to resume the signals topic."""
    pieces, index = (TopicPartition(settings.snapshots, number) for number in (_PIECES, _INDEX))
    async with scanning(settings, cluster, settings.snapshots) as scanner:
        records = [r async for some in scanner.read(index, scanner.spans[index].stop - _TRIES) for r in some]
        for entry in filter(None, (decode(record.value, _Entry, layout) for record in reversed(records))):
            found = [
                r.value
                async for some in scanner.read(pieces, entry.first)
                for r in some
                if r.key == entry.key
            ]
            if zlib.crc32(snapshot := b"".join(found)) == entry.crc:
                return snapshot, entry.signals_offset
            log.warning("a snapshot in %s is not whole; trying an older one", settings.snapshots)
    return None
