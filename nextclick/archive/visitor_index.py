"""Which visitors each swept file has, so that an erasure costs a read of that visitor's files only."""

import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextclick.archive.files import ArchiveFile
from streams.erasure.ledger import Erasures
from streams.jit.kernels import Longs

_MOST_BYTES = 128 * 2**20  # 4 for each visitor of each file
_UNINDEXED_EVERY_S = 3600  # files past that limit are read for all the erasures of so long at once


class _Swept(NamedTuple):
    changes: int  # how many of the ledger's changes the file is clean of
    visitors: NDArray[np.uint32] | None  # their keys' low halves, sorted
    read_at: float


class VisitorIndex:
    def __init__(self, erasures: Erasures) -> None:
        self._erasures = erasures
        self._files: dict[ArchiveFile, _Swept] = {}
        self._bytes = 0

    def to_read(self, parts: Iterable[ArchiveFile]) -> list[ArchiveFile]:
        """Return those of all the parts that may have a visitor who was erased since they were swept."""
        changes, now = len(self._erasures.changes), time.monotonic()
        erased_since: dict[int, NDArray[np.uint32]] = {}
        before, self._files, due = self._files, {}, []
        for part in parts:
            swept = before.get(part)
            if swept and swept.changes < changes:
                if swept.visitors is None:
                    swept = None if now >= swept.read_at + _UNINDEXED_EVERY_S else swept
                else:
                    if swept.changes not in erased_since:
                        erased_since[swept.changes] = _halves(self._erasures.changes[swept.changes : changes])
                    hit = _any_in(erased_since[swept.changes], swept.visitors)
                    swept = None if hit else swept._replace(changes=changes)
            if swept:
                self._files[part] = swept
            else:
                due.append(part)
        self._bytes = sum(each.visitors.nbytes for each in self._files.values() if each.visitors is not None)
        return due

    def add(self, part: ArchiveFile, visitors: Longs, changes: int) -> None:
        """Record that a part with these visitors is clean of the ledger's first `changes` changes."""
        halves = np.unique(_halves(visitors))
        fits = self._bytes + halves.nbytes <= _MOST_BYTES
        self._bytes += halves.nbytes if fits else 0
        self._files[part] = _Swept(changes, halves if fits else None, time.monotonic())


def _halves(keys: Longs | list[int]) -> NDArray[np.uint32]:
    return np.asarray(keys, np.int64).astype(np.uint32)


def _any_in(wanted: NDArray[np.uint32], ordered: NDArray[np.uint32]) -> bool:
    return bool((ordered.searchsorted(wanted, "right") > ordered.searchsorted(wanted)).any())
