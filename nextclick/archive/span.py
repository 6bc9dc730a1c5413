"""Reading the archive's most recent days as events to train on."""

from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.archive.files import Archive, ArchiveFile, clicks_of, cover, events_of, without_erased
from nextclick.settings import Settings
from offline_training.readers.log import in_time_order
from streams.erasure.ledger import Erasures
from streams.errors import NextclickError
from streams.events import table_of
from streams.jit.strings import keys_of, texts_of
from streams.roles import EventRoles

_TRIES = 5


def _without_repeats(events: pa.Table) -> pa.Table:
    """Keep the first of a visitor's events that share an `event_id`, as workers do."""
    if not len(named := np.flatnonzero(pc.not_equal(events["event_id"], "").to_numpy())):
        return events
    users, ids = (
        np.concatenate([keys_of(texts_of(chunk)) for chunk in events[name].chunks])[named]
        for name in ("user_id", "event_id")
    )
    keep = np.ones(len(events), np.bool_)
    keep[np.delete(named, np.unique(users * 31 + ids, return_index=True)[1])] = False
    return events.filter(keep)


class TrainingSpan:
    def __init__(self, settings: Settings, erasures: Erasures | None = None) -> None:
        self.erased = 0  # events that the last read left out
        self._erasures = erasures
        self._settings = settings
        self._archive = Archive(settings.archive, settings.name)
        self._roles = EventRoles(settings.event_roles)
        self._count = lru_cache(100_000)(self._archive.count)

    def _files(self) -> list[tuple[ArchiveFile, int]]:
        """Return the files of the days in `training_span`, going back only until `training_events` is met."""
        files = list(cover(self._archive.files()))
        days, chosen, events = sorted({file.day for file, _ in files}, reverse=True), set(), 0
        for day in days:
            if days[0] - day <= self._settings.training_span and events < self._settings.training_events:
                chosen.add(day)
                events += sum(self._count(file) for file, _ in files if file.day == day)
        return [(file, start) for file, start in files if file.day in chosen]

    def measure(self) -> tuple[int, object]:
        """Return the approximate number of events, and a value that changes when more arrive."""
        files = [file for file, _ in self._files()]
        events = min(sum(map(self._count, files)), self._settings.training_events)
        return events, {file.stream: file.end for file in files}

    def _newest(self) -> list[pa.RecordBatch]:
        """Read each partition newest first, up to its share of `training_events`, which bounds the memory."""
        files = self._files()
        batches: list[pa.RecordBatch] = []
        partitions = {file.stream.partition for file, _ in files}
        crowded = sum(self._count(file) for file, _ in files) > self._settings.training_events
        share = -(-self._settings.training_events // len(partitions)) if crowded else 2**62
        room, self.erased = dict.fromkeys(partitions, share), 0
        for file, start in sorted(files, key=lambda pair: pair[0].day)[::-1]:
            if (left := room[file.stream.partition]) > 0:
                rows = clicks_of(self._archive.read(file, start), self._roles)
                if self._erasures:
                    size, rows = len(rows), without_erased(rows, file.stream, self._erasures)
                    self.erased += size - len(rows)
                room[file.stream.partition] -= len(rows)
                batches += map(events_of, reversed(rows.slice(max(0, len(rows) - left)).to_batches()))
        return [batch for batch in reversed(batches) if len(batch)]

    def read(self) -> pa.Table:
        """Return the events in time order."""
        place = f"{self._settings.archive}/{self._settings.name}"
        for _ in range(_TRIES):
            with suppress(FileNotFoundError):  # the archiver has merged a file away meanwhile
                if not (batches := self._newest()):
                    raise NextclickError(f"{place}: no events; name a LOG, or run nextclick archive first")
                return in_time_order(_without_repeats(table_of(batches)))
        raise NextclickError(f"{place}: files keep vanishing as they are read; run one archiver only")
