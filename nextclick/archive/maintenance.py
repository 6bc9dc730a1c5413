"""Archive maintenance: delete expired days, merge small files, and remove erased visitors' events."""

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
_SMALL_FILES = 30  # the current day's files of a partition are merged once there are this many
_ABANDONED_S = 600
_SWEEP_SHARE = 0.1  # the largest share of time spent looking for erased visitors

Run = list[tuple[ArchiveFile, int]]


def _runs(files: Sequence[ArchiveFile]) -> Iterator[Run]:
    """Yield runs of files to merge. A run has no gap, or the merged name would claim missing offsets."""
    run: Run = []
    for file, start in cover(files):
        if run:
            last, size = run[-1][0], sum(each.size for each, _ in run)
            follows = (last.stream, last.day, last.end) == (file.stream, file.day, start)
            if not follows or (size >= _SMALL_BYTES and start == file.first):
                yield run
                run = []
        run.append((file, start))
    if run:
        yield run


class Maintenance:
    """Blocking maintenance jobs. `heartbeat` is called after each step, to keep the probes passing."""

    def __init__(
        self, archive: Archive, retention: timedelta, erasures: Erasures, heartbeat: Callable[[], None]
    ) -> None:
        self._archive = archive
        self._retention = retention
        self._erasures = erasures
        self._heartbeat = heartbeat
        self.former: Sequence[Archive] = ()  # archives of former names, which are only swept for erasures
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
        for day in {file.day for file in archive.files() if file.day < oldest}:
            archive.storage.delete_folder(archive.folder(day))
            self._heartbeat()
        for stored in archive.storage.list(archive.name):
            if f"/{DRAFT}" in stored.name and stored.written_s < time.time() - _ABANDONED_S:
                archive.storage.delete(stored.name)

    def _merge(self) -> None:
        files, today = self._archive.files(), datetime.now(UTC).date()
        for file in {*files} - {file for file, _ in cover(files)}:
            self._archive.delete(file)
        for run in _runs(files):
            overlaps = any(start > file.first for file, start in run[1:])
            if len(run) > 1 and (overlaps or len(run) >= _SMALL_FILES or run[0][0].day < today):
                with self._step():
                    self._rewrite(self._archive, run)

    def _sweep(self) -> None:
        """Rewrite the files that hold events of erased visitors."""
        archive_of: dict[ArchiveFile, Archive] = {}
        for archive in (*self.former, self._archive):
            with self._step():
                archive_of |= dict.fromkeys(archive.files(), archive)
        for file in self._index.to_read(archive_of):
            with self._step(), suppress(FileNotFoundError):  # another archiver has merged it away
                changes, visitors = len(self._erasures.changes), archive_of[file].visitors(file)
                suspect = (self._erasures.cutoffs_of(visitors) != NEVER).any()
                # The next sweep indexes a rewritten file, so a restored backup is never taken as clean.
                if not (suspect and self._rewrite(archive_of[file], [(file, file.first)])):
                    self._index.add(file, keys_of(texts_of(visitors)), changes)

    @contextmanager
    def _step(self) -> Iterator[None]:
        """Log a damaged or undeletable file and go on: it must not hold up new events or other erasures."""
        try:
            yield
        except (DamagedFileError, StorageError) as error:
            log.error("%s", error)
        self._heartbeat()

    def _rewrite(self, archive: Archive, run: Run) -> bool:
        """Merge a run into one file without erased events, and return whether anything changed."""
        (first, _), (last, _) = run[0], run[-1]
        rows = pa.concat_tables(archive.read(file, 0 if file is first else at) for file, at in run)
        kept, whole = without_erased(rows, first.stream, self._erasures), first._replace(end=last.end)
        cleared = kept["anonymous_id"].null_count > rows["anonymous_id"].null_count
        if changed := len(run) > 1 or len(kept) < len(rows) or cleared:
            archive.write(whole, kept, archive.high_water_marks(last))
        for file, _ in run if len(run) > 1 else ():  # only once the new file is in place
            archive.delete(file)
        return changed
