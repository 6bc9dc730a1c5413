"""An index of the visitors in each swept file, so that an erasure reads only that visitor's files."""

import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextclick.archive.files import ArchiveFile
from streams.erasure.ledger import Erasures
from streams.jit.kernels import Longs

_MAX_BYTES = 128 * 2**20  # 4 for each visitor of each file
_UNINDEXED_EVERY_S = 3600  # files that do not fit the index are re-read at most this often


class _Swept(NamedTuple):
    changes: int  # how many of the ledger's changes have been applied to the file
    visitors: NDArray[np.uint32] | None  # the low 32 bits of their keys, sorted
    read_at: float


class VisitorIndex:
    def __init__(self, erasures: Erasures) -> None:
        self._erasures = erasures
        self._files: dict[ArchiveFile, _Swept] = {}
        self._bytes = 0

    def to_read(self, files: Iterable[ArchiveFile]) -> list[ArchiveFile]:
        """Given all files, return those that are unswept, or may hold a visitor erased since their sweep."""
        changes, now = len(self._erasures.changes), time.monotonic()
        erased_since: dict[int, NDArray[np.uint32]] = {}
        before, self._files, due = self._files, {}, []
        for file in files:
            swept = before.get(file)
            if swept and swept.changes < changes:
                if swept.visitors is None:
                    swept = None if now >= swept.read_at + _UNINDEXED_EVERY_S else swept
                else:
                    if swept.changes not in erased_since:
                        erased_since[swept.changes] = _halves(self._erasures.changes[swept.changes : changes])
                    hit = _any_in(erased_since[swept.changes], swept.visitors)
                    swept = None if hit else swept._replace(changes=changes)
            if swept:
                self._files[file] = swept
            else:
                due.append(file)
        self._bytes = sum(each.visitors.nbytes for each in self._files.values() if each.visitors is not None)
        return due

    def add(self, file: ArchiveFile, visitors: Longs, changes: int) -> None:
        """Record a file's visitors, and that the ledger's first `changes` changes are applied to it."""
        halves = np.unique(_halves(visitors))
        fits = self._bytes + halves.nbytes <= _MAX_BYTES
        self._bytes += halves.nbytes if fits else 0
        self._files[file] = _Swept(changes, halves if fits else None, time.monotonic())


def _halves(keys: Longs | list[int]) -> NDArray[np.uint32]:
    return np.asarray(keys, np.int64).astype(np.uint32)


def _any_in(wanted: NDArray[np.uint32], ordered: NDArray[np.uint32]) -> bool:
    return bool((ordered.searchsorted(wanted, "right") > ordered.searchsorted(wanted)).any())
