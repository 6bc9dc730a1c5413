"""Maps keys to partitions with the same hash as Kafka's Java client."""

import numpy as np

from streams.jit.kernels import Ints, kernel
from streams.jit.strings import Texts

_M, _SEED, _WORD = 0x5BD1E995, 0x9747B28C, 0xFFFFFFFF


@kernel
def _murmur2(keys: Texts, count: int, partitions: Ints) -> None:
    for number in range(len(partitions)):
        at, end = int(keys.offsets[number]), int(keys.offsets[number + 1])
        h = _SEED ^ (end - at)
        while at < end:
            size, word = min(4, end - at), 0
            for i in range(size):
                word |= keys.data[at + i] << (8 * i)
            if size == 4:
                word = (word * _M) & _WORD
                h = ((h * _M) ^ ((word ^ (word >> 24)) * _M)) & _WORD
            else:
                h = ((h ^ word) * _M) & _WORD
            at += size
        h = ((h ^ (h >> 13)) * _M) & _WORD
        partitions[number] = ((h ^ (h >> 15)) & 0x7FFFFFFF) % count


def partitions_of(keys: Texts, count: int) -> Ints:
    partitions = np.empty(len(keys.offsets) - 1, np.int32)
    _murmur2(keys, count, partitions)
    return partitions


def rows_by_partition(partitions: Ints) -> list[tuple[int, Ints]]:
    """Group row numbers by their partition, keeping their order."""
    order = np.argsort(partitions.astype(np.uint16), kind="stable").astype(np.int32)
    ends = [0, *np.cumsum(np.bincount(partitions)).tolist()]
    return [(p, order[ends[p] : ends[p + 1]]) for p in range(len(ends) - 1) if ends[p] < ends[p + 1]]
