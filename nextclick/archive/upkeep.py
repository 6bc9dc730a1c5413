"""Keeping the archive small and lawful: old days go, small files are merged, erased visitors are removed."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa

from nextclick.archive.files import Archive, ArchiveFile, DamagedFileError, cover, without_erased
from nextclick.archive.visitor_index import VisitorIndex
from streams.erasure.ledger import NEVER, Erasures
from streams.jit.strings import keys_of, texts_of
from streams.storage.files import DRAFT, StorageError

log = logging.getLogger("nextclick")

_SMALL_BYTES = 8 * 2**20
_SMALL_FILES = 30  # of a partition, in a day that is not over
_ABANDONED_S = 600
_SWEEP_SHARE = 0.1  # of the time, at most, goes to looking for erased visitors

Run = list[tuple[ArchiveFile, int]]


def _runs(parts: Sequence[ArchiveFile]) -> Iterator[Run]:
    """Yield what could be one file. It has no gap: the name would claim rows that the file lacks."""
    run: Run = []
    for part, start in cover(parts):
        if run:
            last, size = run[-1][0], sum(each.size for each, _ in run)
            follows = (last.stream, last.day, last.end) == (part.stream, part.day, start)
            if not follows or (size >= _SMALL_BYTES and start == part.first):
                yield run
                run = []
        run.append((part, start))
    if run:
        yield run


class Maintenance:
    """Blocks. `beat` is called after each step of a long job."""

    def __init__(
        self, archive: Archive, retention: timedelta, erasures: Erasures, beat: Callable[[], None]
    ) -> None:
        self._archive = archive
        self._retention = retention
        self._erasures = erasures
        self._beat = beat
        self.former: Sequence[Archive] = ()  # of other names; they are swept, and otherwise left alone
        self._index = VisitorIndex(erasures)
        self._next_sweep_at = 0.0

    def oldest_day(self) -> date:
        now = datetime.now(UTC)
        return (now - min(self._retention, now - datetime.fromtimestamp(0, UTC))).date()

    def run(self) -> None:
        for job in (self._drop_old, self._merge):
            with self._step():
                job()
        if len(self._erasures) and (started := time.monotonic()) >= self._next_sweep_at:
            self._sweep()
            self._next_sweep_at = started + (time.monotonic() - started) / _SWEEP_SHARE

    def _drop_old(self) -> None:
        archive, oldest = self._archive, self.oldest_day()
        for day in {part.day for part in archive.parts() if part.day < oldest}:
            archive.storage.delete_folder(archive.folder(day))
            self._beat()
        for file in archive.storage.list(archive.name):
            if f"/{DRAFT}" in file.name and file.written_s < time.time() - _ABANDONED_S:
                archive.storage.delete(file.name)

    def _merge(self) -> None:
        parts, today = self._archive.parts(), datetime.now(UTC).date()
        for part in {*parts} - {part for part, _ in cover(parts)}:
            self._archive.delete(part)
        for run in _runs(parts):
            overlaps = any(start > part.first for part, start in run[1:])
            if len(run) > 1 and (overlaps or len(run) >= _SMALL_FILES or run[0][0].day < today):
                with self._step():
                    self._rewrite(self._archive, run)

    def _sweep(self) -> None:
        archive_of: dict[ArchiveFile, Archive] = {}
        for archive in (*self.former, self._archive):
            with self._step():
                archive_of |= dict.fromkeys(archive.parts(), archive)
        for part in self._index.to_read(archive_of):
            with self._step(), suppress(FileNotFoundError):  # another archiver has merged it away
                changes, visitors = len(self._erasures.changes), archive_of[part].visitors(part)
                suspect = (self._erasures.cutoffs_of(visitors) != NEVER).any()
                # A rewritten file is indexed by the next sweep, so a restored backup never passes for it.
                if not (suspect and self._rewrite(archive_of[part], [(part, part.first)])):
                    self._index.add(part, keys_of(texts_of(visitors)), changes)

    @contextmanager
    def _step(self) -> Iterator[None]:
        """A file that is damaged or cannot be deleted must not keep new events, or erasures, from others."""
        try:
            yield
        except (DamagedFileError, StorageError) as error:
            log.error("%s", error)
        self._beat()

    def _rewrite(self, archive: Archive, run: Run) -> bool:
        """Make one file of a run, less what is erased, and return whether that changed anything."""
        (first, _), (last, _) = run[0], run[-1]
        rows = pa.concat_tables(archive.read(part, 0 if part is first else at) for part, at in run)
        kept, whole = without_erased(rows, first.stream, self._erasures), first._replace(end=last.end)
        if changed := len(run) > 1 or len(kept) < len(rows):
            archive.write(whole, kept, archive.marks(last))
        for part, _ in run if len(run) > 1 else ():  # only once the new file is in place
            archive.delete(part)
        return changed
