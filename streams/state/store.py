"""Stores visitors' states in Redis. A partition's owner commits them atomically with its offset.

The keys of a partition share a hash tag, so one script can write them all on a cluster too:

    NAME:{P}:fence   the owner's token and the next offset; a commit must name the value it replaces
    NAME:{P}:ledger  the metadata hash: `format`, `layout` (the events topic's id and partition count),
                     `rules` (of sessions), `offset`, `marks` (high-water marks), `clock`, `seq`,
                     outcome counts and statistics
    NAME:{P}:due     a sorted set: the visitors with a session to close, by the stream time to do it
    NAME:{P}:v:ID    a visitor's state
"""

import logging
import secrets
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

import msgspec
import redis

from streams.errors import NextclickError
from streams.jit.strings import texts_of
from streams.partitioner import partitions_of
from streams.positions import INDEX_BITS, HighWaterMarks, SourcePartition
from streams.settings import StateSettings
from streams.state import scripts
from streams.state.checks import check_eviction
from streams.transport.errors import FencedError
from streams.transport.kafka.cluster import Topic
from streams.transport.redis.client import connect, primaries
from streams.visitors.behaviour import SessionRules

log = logging.getLogger("nextclick")

STORE_FORMAT = 1
_METADATA = "ledger"  # the last part of its key; it has nothing to do with erasures
_COUNT, _STATISTIC = "count:", "statistic:"
_CONNECTION_LIFETIME_S = 10.0


@dataclass
class Lease:
    """The right to write a partition, and what was last committed with its states."""

    partition: int
    token: str  # random: a counter would issue one twice after Redis went back to a snapshot
    offset: int
    high_water_marks: HighWaterMarks
    clock_ms: int
    next_seq: int

    @property
    def fence(self) -> bytes:
        return f"{self.token}:{self.offset}".encode()


class Commit(NamedTuple):
    """What a batch changed in one partition. `visitors`, `states` and `due_ms` are parallel."""

    offset: int
    counts: Mapping[str, int]
    visitors: Sequence[str]
    states: Sequence[bytes]
    due_ms: Sequence[int]
    statistics: Mapping[str, int] = {}  # of output, latency and hits; unlike outcomes, not rebuilt


class Totals(NamedTuple):
    """The sums of the counts and statistics of many commits."""

    counts: Counter[str]
    statistics: Counter[str]


class Node(NamedTuple):
    """The size of a whole Redis server, including keys that are not ours."""

    memory_bytes: int
    memory_limit_bytes: int  # 0 if it has none
    keys: int


class StateSize(NamedTuple):
    open_sessions: int
    nodes: dict[str, Node]  # none where INFO is forbidden


class StateStore:
    """Its calls block, so make them from a thread. redis-py packs commands in C only when synchronous."""

    def __init__(self, settings: StateSettings, timeout_s: float = 10) -> None:
        self._name = settings.name
        self._client = connect(settings.redis.get_secret_value(), timeout_s)
        self._clustered = isinstance(self._client, redis.RedisCluster)
        self._reconnect_at = time.monotonic() + _CONNECTION_LIFETIME_S
        self._written, self._writing = Totals(Counter(), Counter()), threading.Lock()

    @property
    def _redis(self) -> Any:
        """Return the client, with connections that are renewed after an error and every few seconds.

        A failover leaves open connections on the old primary, which may not even know that it was replaced.
        A cluster redirects them itself.
        """
        if not self._clustered and (now := time.monotonic()) >= self._reconnect_at:
            self._reconnect_at = now + _CONNECTION_LIFETIME_S
            self._client.connection_pool.disconnect(inuse_connections=False)
        return self._client

    def check_eviction(self) -> None:
        check_eviction(self._redis)

    def _key(self, partition: int, name: str) -> str:
        return f"{self._name}:{{{partition}}}:{name}"

    def _visitor_keys(self, partition: int, visitors: Sequence[str]) -> list[str]:
        prefix = self._key(partition, "v:")
        return [prefix + visitor for visitor in visitors]

    def _script(self, script: str, partition: int, visitors: Sequence[str] = ()) -> list[Any]:
        """Return the start of an EVAL command. Unlike EVALSHA, it cannot find the script missing."""
        keys = [self._key(partition, name) for name in ("fence", _METADATA, "due")]
        return ["EVAL", script, len(keys) + len(visitors), *keys, *self._visitor_keys(partition, visitors)]

    def _run_pipeline(self, commands: Iterable[Sequence[Any]]) -> list[Any]:
        """Run the commands in one round trip, and return their replies.

        An error is returned in place of its reply. If redis-py raised it, its text would quote visitors' ids.
        """
        pipeline = self._redis.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        replies = list(pipeline.execute(raise_on_error=False))
        if any(isinstance(reply, Exception) for reply in replies):
            self._reconnect_at = 0
        return replies

    def _run_or_raise(self, commands: Iterable[Sequence[Any]]) -> list[Any]:
        for error in (replies := self._run_pipeline(commands)):
            if isinstance(error, Exception):
                raise error
        return replies

    def layout(self, partition: int = 0) -> Topic | None:
        """Return the id and partition count of the events topic that the states were built from."""
        found, layout = self._redis.hmget(self._key(partition, _METADATA), "format", "layout")
        if found and int(found) > STORE_FORMAT:
            raise NextclickError(f"Redis holds format {int(found)}, of a newer release; upgrade nextclick")
        return Topic.parse(layout.decode()) if layout else None

    def claim(self, partition: int, layout: Topic, rules: SessionRules) -> Lease:
        """Fence the partition's previous owner, and store the session rules for API servers to use."""
        token, packed = secrets.token_hex(8), msgspec.msgpack.encode(rules)
        command = [*self._script(scripts.CLAIM, partition), token, STORE_FORMAT, str(layout), packed]
        ((offset, high_water, clock, next_seq, earlier),) = self._run_or_raise([command])
        if earlier not in (None, packed):
            log.warning(
                "partition %d had %s, and this worker has %s", partition, _decode_rules(earlier), rules
            )
        return Lease(
            partition,
            token,
            int(offset),
            _decode_high_water_marks(high_water),
            int(clock or 0),
            int(next_seq or 0),
        )

    def read_until(self, source: SourcePartition) -> int:
        """Return the offset after the last that was applied from `source`, or -1 if none was."""
        keys = (self._key(partition, _METADATA) for partition in range(self._partitions()))
        highest = max(
            _decode_high_water_marks(self._redis.hget(key, "marks")).get(source, -1) for key in keys
        )
        return (highest >> INDEX_BITS) + 1 if highest >= 0 else -1

    def load(self, wanted: Sequence[tuple[Lease, Sequence[str]]]) -> list[bytes]:
        """Return the visitors' states as of their leases' offsets.

        A fenced owner must not even read: it would publish lists that count a batch twice.
        """
        replies = self._run_or_raise(
            ["MGET", self._key(lease.partition, "fence"), *self._visitor_keys(lease.partition, visitors)]
            for lease, visitors in wanted
        )
        for (lease, _), reply in zip(wanted, replies, strict=True):
            if reply[0] != lease.fence:
                raise FencedError(lease.partition)
        return [state or b"" for reply in replies for state in reply[1:]]

    def _commit_command(self, lease: Lease, change: Commit, keep_for: timedelta) -> list[Any]:
        # As text: Lua would round a large number, and write it with an exponent.
        sums = {_COUNT + name: str(count) for name, count in change.counts.items() if count}
        sums |= {_STATISTIC + name: str(count) for name, count in change.statistics.items() if count}
        return [
            *self._script(scripts.COMMIT, lease.partition, change.visitors),
            *(lease.fence, f"{lease.token}:{change.offset}", change.offset),
            *(msgspec.msgpack.encode(list(lease.high_water_marks.items())), lease.clock_ms, lease.next_seq),
            *(msgspec.msgpack.encode(sums), int(keep_for.total_seconds())),
            *change.states,
            *change.due_ms,
        ]

    def commit(self, changes: Sequence[tuple[Lease, Commit]], keep_for: timedelta) -> None:
        """Write each change with its lease's high-water marks and clock, and advance the lease's offset.

        Each partition succeeds or fails by itself. If any failed, the last error is raised.
        """
        replies, failure = self._run_pipeline(self._commit_command(*pair, keep_for) for pair in changes), None
        with self._writing:
            for (lease, change), reply in zip(changes, replies, strict=True):
                if reply == 1:
                    lease.offset = change.offset
                    self._written.counts.update(change.counts)
                    self._written.statistics.update(change.statistics)
                else:
                    failure = reply or FencedError(lease.partition)
        if failure:
            raise failure

    def written(self) -> Totals:
        """Return the totals committed through this object, without calling Redis."""
        with self._writing:
            return Totals(self._written.counts.copy(), self._written.statistics.copy())

    def due(self, leases: Sequence[Lease], until_ms: int, limit: int) -> list[dict[bytes, int]]:
        """Return each partition's visitors with a session to close by `until_ms`, and when it fell due."""
        replies = self._run_or_raise(
            [*self._script(scripts.DUE, lease.partition), lease.fence, lease.clock_ms, until_ms, limit]
            for lease in leases
        )
        for lease, reply in zip(leases, replies, strict=True):
            if reply is None:
                raise FencedError(lease.partition)
        return [dict(zip(found[::2], map(int, map(float, found[1::2])), strict=True)) for found in replies]

    def _partitions(self) -> int:
        layout = self.layout()
        return layout.partitions if layout else 1

    def _keys_of(self, visitors: Sequence[str], partitions: int) -> tuple[list[str], list[int]]:
        numbers = partitions_of(texts_of(visitors), partitions).tolist()
        return [
            self._key(number, f"v:{visitor}") for number, visitor in zip(numbers, visitors, strict=True)
        ], numbers

    def states(self, visitors: Sequence[str], partitions: int) -> tuple[list[bytes], list[int]]:
        """Return the visitors' states as they are now, and their partitions."""
        keys, numbers = self._keys_of(visitors, partitions)
        read = self._redis.mget_nonatomic if self._clustered else self._redis.mget
        return [state or b"" for state in read(keys)], numbers

    def state(self, visitor: str) -> bytes:
        return self.states([visitor], self._partitions())[0][0]

    def delete(self, visitor: str) -> bool:
        """Delete a visitor's state, and return whether there was one."""
        (key,), (partition,) = self._keys_of([visitor], self._partitions())
        return bool(self._run_or_raise([["DEL", key], ["ZREM", self._key(partition, "due"), visitor]])[0])

    def _run_on_partitions(self, command: str, name: str, partitions: int, *arguments: str) -> list[Any]:
        return self._run_or_raise([command, self._key(p, name), *arguments] for p in range(partitions))

    def clocks_and_rules(self, partitions: int) -> tuple[list[int], list[SessionRules]]:
        """Return each partition's stream clock, and the distinct rules of their owners, commonest first."""
        clocks, rules = zip(
            *self._run_on_partitions("HMGET", _METADATA, partitions, "clock", "rules"), strict=True
        )
        counted = Counter(filter(None, rules)).most_common()
        return [int(clock or 0) for clock in clocks], [_decode_rules(packed) for packed, _ in counted]

    def totals(self) -> Totals:
        """Return what all workers have committed since Redis was empty."""
        totals = Totals(Counter(), Counter())
        for metadata in self._run_on_partitions("HGETALL", _METADATA, self._partitions()):
            for field, value in metadata.items():
                for prefix, total in zip((_COUNT, _STATISTIC), totals, strict=True):
                    if (name := field.decode()).startswith(prefix):
                        total[name.removeprefix(prefix)] += int(value)
        return totals

    def counts(self) -> Counter[str]:
        """Return how many events have had each outcome."""
        return self.totals().counts

    def statistics(self) -> Counter[str]:
        return self.totals().statistics

    def size(self) -> StateSize:
        """Return the open sessions and each server's size. Its cost does not grow with the visitors."""
        size = StateSize(sum(self._run_on_partitions("ZCARD", "due", self._partitions())), {})
        with suppress(redis.ResponseError, KeyError):  # a managed Redis may forbid INFO, or trim it
            for name, server in primaries(self._redis).items():
                memory = server.info("memory")
                size.nodes[name] = Node(memory["used_memory"], memory.get("maxmemory", 0), server.dbsize())
        return size


def _decode_high_water_marks(stored: bytes | None) -> HighWaterMarks:
    return dict(msgspec.msgpack.decode(stored, type=list[tuple[SourcePartition, int]])) if stored else {}


def _decode_rules(stored: bytes) -> SessionRules:
    return msgspec.msgpack.decode(stored, type=SessionRules)
