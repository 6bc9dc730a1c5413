"""Thinning the broadcast of touches, so that what each worker must hear stays level as traffic grows."""

import math
import time

import numpy as np

from streams.kernels import Flags, Ints
from streams.touches import Touches

MOST_A_SECOND = 20_000  # touches, over all partitions
_MEMORY_S = 5.0  # so a burst of this many seconds' worth passes whole
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class TouchSampler:
    """Visitors are spread over partitions by a hash, so a sample has the same shares as the whole."""

    def __init__(self, partitions: int) -> None:
        self._allowed = MOST_A_SECOND * _MEMORY_S / partitions
        self._recent = np.zeros(partitions)  # touches, decayed
        self._at_s, self._at_ms = time.monotonic(), 0

    def choose(self, touches: Touches, partitions: Ints, clock_ms: int) -> Flags:
        """Tell which touches to broadcast. Time passes by the wall or by the events, whichever is faster,
        so an ordinary site's backlog is heard whole, however quickly it is read."""
        now_s, telling = time.monotonic(), touches.rows["weight"] > 0
        passed_s = max(now_s - self._at_s, (clock_ms - self._at_ms) / 1000)
        self._at_s, self._at_ms = now_s, clock_ms
        self._recent *= math.exp(-passed_s / _MEMORY_S)
        self._recent += np.bincount(partitions[telling], minlength=len(self._recent))
        if self._recent.max() > self._allowed:
            lots = touches.rows["seq"].astype(np.uint64) * _GOLDEN / 2.0**64
            telling &= lots * self._recent[partitions] < self._allowed
        chosen: Flags = telling
        return chosen
