"""Files to one table of clicks in time order."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from offline_training.readers.files import NOT_UTF8, files_of, read_file
from offline_training.readers.tally import Tally
from streams.clicks.rejects import Reason
from streams.clicks.settings import ClickSettings
from streams.errors import NextclickError
from streams.events import EVENT_SCHEMA

_SORTED_ROWS = 1 << 20  # of a chunk, whose text must stay under Arrow's 2 GB
_SERIAL_DAYS_MS = (32_874_000, 55_000_000)  # the days of 1990 to 2050, if they were read as seconds


class Log(NamedTuple):
    events: pa.Table  # clicks; `record` counts data rows from 0, on through the files
    readings: list[Tally]

    @classmethod
    def of(cls, readings: list[Tally]) -> Self:
        events = pa.Table.from_batches(
            [b for reading in readings for b in reading.batches if len(b)], EVENT_SCHEMA
        )
        for reading in readings:
            reading.batches = []
        return cls(in_time_order(events), readings)

    def report(self) -> list[str]:
        return [line for reading in self.readings for line in reading.report()]


def read_log(paths: Sequence[str], settings: ClickSettings) -> Log:
    """Read files, folders and globs. Ties in time keep their order in the files."""
    readings: list[Tally] = []
    for path in files_of(paths):
        readings.append(reading := _read(path, settings, readings[-1].next_record if readings else 0))
        if reading.rejected and not any(map(len, reading.batches)) and not reading.ignored:
            raise NextclickError(f"{path}: no usable row; {next(reading.rejects())}")
    if not len((log := Log.of(readings)).events):
        raise NextclickError("; ".join([f"{', '.join(paths)}: no clicks", *log.report()[:3]]))
    return log


def _read(path: Path, settings: ClickSettings, first_record: int) -> Tally:
    reading = Tally(str(path), settings, first_record)
    try:
        for chunk in read_file(path, reading.mapping):
            reading.add(chunk)
    except UnicodeDecodeError:
        raise NextclickError(f"{path}: {NOT_UTF8}") from None
    except (EOFError, OSError, zlib.error, pa.ArrowException, RecursionError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's own, such as a lack of permission
            raise
        cause = " ".join(str(error).split())
        raise NextclickError(f"{path}: the file is damaged or cut short ({cause})") from None
    except NextclickError as error:
        raise NextclickError(f"{path}: {error}") from None
    if Reason.AMBIGUOUS_DATE in reading.rejected:
        # One 25/02/2024 settles all of a file's 01/02/2024.
        if len(orders := reading.rules.times.fitting_orders) == 1 and settings.date_order is None:
            return _read(path, settings.model_copy(update={"date_order": orders.pop()}), first_record)
        place, cause = reading.places[Reason.AMBIGUOUS_DATE][0], reading.causes[Reason.AMBIGUOUS_DATE]
        raise NextclickError(f"{path}: {place}: {cause}")
    reading.settle_times()
    times = [batch["timestamp"].to_numpy() for batch in reading.batches if len(batch)]
    if times and all(own.min() >= _SERIAL_DAYS_MS[0] and own.max() < _SERIAL_DAYS_MS[1] for own in times):
        raise NextclickError(
            f"{path}: times such as {times[0][0] / 1000} look like a spreadsheet's day numbers; "
            "format the column as dates and save it again"
        )
    reading.remarks += ["no rows"] if reading.next_record == first_record else []
    return reading


def in_time_order(events: pa.Table) -> pa.Table:
    times = events["timestamp"].to_numpy()
    if (times[1:] >= times[:-1]).all():
        return events
    order = np.argsort(times, kind="stable")
    for at, field in enumerate(EVENT_SCHEMA):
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
