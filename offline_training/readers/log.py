"""Read the files of a log into one table of clicks, in time order."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from offline_training.readers.formats import opened
from offline_training.readers.log_files import files_of, read_chunks
from offline_training.readers.tally import Tally
from streams.clicks.rejects import Reason
from streams.clicks.settings import ClickSettings
from streams.errors import NextclickError
from streams.events import table_of

_SORTED_ROWS = 1 << 20  # in each sorted piece, whose strings must stay under Arrow's limit of 2 GB
_SERIAL_DAYS_MS = (32_874_000, 55_000_000)  # a spreadsheet's day numbers of 1990 to 2050, read as seconds


class Log(NamedTuple):
    events: pa.Table  # the clicks; `record` numbers the data rows from 0, across all files
    tallies: list[Tally]  # one for each file or topic

    @classmethod
    def of(cls, tallies: list[Tally]) -> Self:
        """Move the tallies' clicks into one table."""
        events = table_of([batch for tally in tallies for batch in tally.batches if len(batch)])
        for tally in tallies:
            tally.batches = []
        return cls(in_time_order(events), tallies)

    def report(self) -> list[str]:
        lines = [line for tally in self.tallies for line in tally.report()]
        for name in sorted(set.intersection(*(tally.validator.unmatched for tally in self.tallies))):
            lines.append(f"no event has the type {name!a}; check --ignore-events")
        return lines


def read_log(paths: Sequence[str], settings: ClickSettings, keep_noted: bool = False) -> Log:
    """Read files, folders and globs. Ties in time keep their order in the files.

    Noted events are counted, and left out unless `keep_noted` is set.
    """
    tallies: list[Tally] = []
    for path in files_of(paths):
        tallies.append(tally := _read(path, settings, tallies[-1].next_record if tallies else 0, keep_noted))
        if tally.rejected and not any(map(len, tally.batches)) and not (tally.ignored or tally.noted):
            raise NextclickError(f"{path}: no usable row; {next(tally.rejects())}")
    if not len((log := Log.of(tallies)).events):
        raise NextclickError("; ".join([f"{', '.join(paths)}: no clicks", *log.report()[:3]]))
    return log


def _read(path: Path, settings: ClickSettings, first_record: int, keep_noted: bool) -> Tally:
    tally = Tally(str(path), settings, first_record, keep_noted)
    with opened(path) as file:
        for chunk in read_chunks(file, tally.mapping):
            tally.add(chunk)
    if Reason.AMBIGUOUS_DATE in tally.rejected:
        # One date such as 25/02/2024 shows the order of all the others, so read the file again with it.
        if len(orders := tally.validator.times.fitting_orders) == 1 and settings.date_order is None:
            return _read(
                path, settings.model_copy(update={"date_order": orders.pop()}), first_record, keep_noted
            )
        place, cause = tally.places[Reason.AMBIGUOUS_DATE][0], tally.causes[Reason.AMBIGUOUS_DATE]
        raise NextclickError(f"{path}: {place}: {cause}")
    tally.handle_missing_times()
    times = [batch["timestamp"].to_numpy() for batch in tally.batches if len(batch)]
    if times and all(part.min() >= _SERIAL_DAYS_MS[0] and part.max() < _SERIAL_DAYS_MS[1] for part in times):
        raise NextclickError(
            f"{path}: times such as {times[0][0] / 1000} look like a spreadsheet's day numbers; "
            "format the column as dates and save it again"
        )
    tally.remarks += ["no rows"] if tally.next_record == first_record else []
    return tally


def in_time_order(events: pa.Table) -> pa.Table:
    """Sort stably by timestamp, one column at a time to limit memory."""
    times = events["timestamp"].to_numpy()
    if (times[1:] >= times[:-1]).all():
        return events
    order = np.argsort(times, kind="stable")
    for at, field in enumerate(events.schema):
        whole = (
            events.column(at)
            .cast(pa.large_string() if field.type == pa.string() else field.type)
            .combine_chunks()
        )
        parts = [
            whole.take(order[i : i + _SORTED_ROWS]).cast(field.type)
            for i in range(0, len(order), _SORTED_ROWS)
        ]
        events = events.set_column(at, field, pa.chunked_array(parts))
    return events
