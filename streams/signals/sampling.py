"""Samples the updates that a worker broadcasts, so that each worker's load stays level as traffic grows."""

import math
import time

import numpy as np

from streams.jit.kernels import Flags, Ints
from streams.signals.updates import SignalUpdates

MOST_A_SECOND = 20_000  # updates, over all partitions
_MEMORY_S = 5.0  # so a burst of this many seconds' worth passes whole
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class UpdateSampler:
    """Visitors are spread over partitions by a hash, so a sample has the same shares as the whole."""

    def __init__(self, partitions: int) -> None:
        self._allowed = MOST_A_SECOND * _MEMORY_S / partitions
        self._by_wall, self._at_s = np.zeros(partitions), time.monotonic()  # updates, decayed
        self._by_events, self._at_ms = np.zeros(partitions), np.zeros(partitions)

    def choose(self, updates: SignalUpdates, partitions: Ints) -> Flags:
        """Return which updates to broadcast.

        A partition is sampled only if it is too fast both in wall time and in event time, so an
        ordinary site's backlog is broadcast whole, however quickly it is read.
        """
        chosen: Flags = updates.rows["weight"] > 0
        counts, now_s = np.bincount(partitions[chosen], minlength=len(self._by_wall)), time.monotonic()
        self._by_wall *= math.exp((self._at_s - now_s) / _MEMORY_S)
        for partition in np.flatnonzero((self._by_wall > self._allowed) & (counts > 0)):
            own = np.flatnonzero(partitions == partition)
            now_ms = max(self._at_ms[partition], np.median(updates.rows["time_ms"][own]))
            self._by_events[partition] *= math.exp((self._at_ms[partition] - now_ms) / 1000 / _MEMORY_S)
            recent = min(self._by_wall[partition], self._by_events[partition])
            draws = updates.rows["seq"][own].astype(np.uint64) * _GOLDEN / 2.0**64
            chosen[own] &= draws * recent < self._allowed
            self._by_events[partition] += counts[partition]
            self._at_ms[partition] = now_ms
        self._by_wall, self._at_s = self._by_wall + counts, now_s
        return chosen
