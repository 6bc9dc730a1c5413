"""Convert a column of timestamps, of any type or common spelling, to epoch milliseconds."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, get_args
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streams.clicks.columns import STRING, Column, as_text, is_text, string_buffers
from streams.clicks.dates import days_by_order, parse_iso, split_time_of_day
from streams.clicks.epochs import (
    ABSENT,
    AMBIGUOUS,
    NUMBER,
    ROUNDED,
    UNREADABLE,
    from_floats,
    from_integers,
    from_numerals,
)
from streams.clicks.rejects import Fault, Faults, Reason, shown
from streams.clicks.settings import ClickSettings, DateOrder

_MAX_TEXT_BYTES = 100
_DAY_MS = 86_400_000
_QUARTER_HOUR_MS = 900_000
_YEAR_2100_MS = 4_102_444_800_000
_LATEST_MS = 253_402_214_400_000  # the last day of the year 9999
_TO_SHAPE = bytes.maketrans(b"123456789", b"0" * 9).lower()
_GROUPED_NUMBER = re.compile(r"\s*0{1,3}([,.'\s])000(?:\1(?:000))+\s*")  # as in 1,700,000,000


class TimeReader:
    def __init__(self, settings: ClickSettings) -> None:
        self._order = settings.date_order
        self._zone = None if settings.time_zone == "UTC" else ZoneInfo(settings.time_zone)
        self.fitting_orders: set[str] = set(get_args(DateOrder))
        """The date orders that fit every date so far. A file's reader may pick one; a topic's never does."""

    def read(self, column: Column, faults: Faults) -> np.ndarray:
        """Return epoch milliseconds. An empty or bad cell gives ABSENT; a bad one is added to `faults`."""
        times = self._from_list(column) if isinstance(column, list) else self._from_array(column)
        if times.min() < 0:
            for row in np.flatnonzero((times < 0) & (times != ABSENT)).tolist():
                cell = column[row] if isinstance(column, list) else _cell(column, row)
                faults.setdefault(row, _fault(cell, times[row]))
                times[row] = ABSENT
        return times

    def _from_list(self, cells: list[Any]) -> np.ndarray:
        types = set(map(type, cells))
        if len(types) == 1:
            return self._from_cells(cells, types.pop())
        times = np.empty(len(cells), np.int64)
        for kind in types:
            rows = [row for row, cell in enumerate(cells) if type(cell) is kind]
            times[rows] = self._from_cells([cells[row] for row in rows], kind)
        return times

    def _from_cells(self, cells: list[Any], kind: type) -> np.ndarray:
        if kind is int:
            return from_integers(cells)
        if kind is str:
            return self._from_text(pa.array(cells, STRING))
        if kind in (Decimal, float):
            return from_floats(np.array(cells, np.float64))
        if issubclass(kind, date):
            return self._from_text(pa.array([cell.isoformat() for cell in cells], STRING))
        return np.full(len(cells), ABSENT if cells[0] is None else UNREADABLE)

    def _from_array(self, column: pa.Array) -> np.ndarray:
        kind = column.type
        if is_text(kind):
            unreadable: Faults = {}
            times = self._from_text(as_text(column, "timestamp", Reason.BAD_TIME, unreadable))
            times[list(unreadable)] = UNREADABLE
            return times
        if pa.types.is_floating(kind):
            return from_floats(column.to_numpy(zero_copy_only=False).astype(np.float64))
        if pa.types.is_signed_integer(kind):
            times = from_integers(column.fill_null(0).to_numpy())
        elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            times = column.to_numpy(zero_copy_only=False).astype("M8[ms]").astype(np.int64)
            times = times.clip(-_DAY_MS, _LATEST_MS)
            times = times if getattr(kind, "tz", None) else self._from_local(times)
        else:
            return self._from_list(column.to_pylist())
        if column.null_count:
            times[column.is_null().to_numpy(zero_copy_only=False)] = ABSENT
        return times

    def _from_text(self, texts: pa.Array) -> np.ndarray:
        """Group the strings by shape (lower case, with every digit a 0), and convert each group at once."""
        bounds, data = string_buffers(texts)
        shaped = data.translate(_TO_SHAPE)
        first = shaped[: bounds[1]]
        if len(first) * len(texts) == len(data) and shaped == first * len(texts) and _same_lengths(bounds):
            return self._from_shape(texts, first)
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(shaped)]
        shapes = pa.Array.from_buffers(pa.binary(), len(texts), buffers).dictionary_encode()
        codes = shapes.indices.to_numpy()
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        times = np.empty(len(texts), np.int64)
        for shape, rows in zip(shapes.dictionary.to_pylist(), groups, strict=True):
            times[rows] = self._from_shape(texts.take(rows), shape)
        return times

    def _from_shape(self, texts: pa.Array, shape: bytes) -> np.ndarray:
        if len(shape) > _MAX_TEXT_BYTES or not shape.strip():
            return np.full(len(texts), UNREADABLE if shape.strip() else ABSENT)
        if number := NUMBER.fullmatch(shape):
            epochs = from_numerals(texts, number)
            if shape.strip() not in (b"0" * 8, b"0" * 14):
                return epochs
            dates = self._from_dates(texts, shape)  # 20240102 is a date if it can be one from 1970 to 2099
            return np.where((dates >= 0) & (dates < _YEAR_2100_MS), dates, epochs)
        if iso := parse_iso(texts, shape):
            times, has_zone = iso
            return times if has_zone else self._from_local(times)
        if _GROUPED_NUMBER.fullmatch(shape.decode()):
            return self._from_text(pc.replace_substring_regex(texts, r"\D", ""))
        return self._from_dates(texts, shape)

    def _from_dates(self, texts: pa.Array, shape: bytes) -> np.ndarray:
        dates, ms, has_zone = split_time_of_day(texts, shape)
        distinct = dates.dictionary_encode()
        days = np.array([self._day(text) for text in distinct.dictionary.to_pylist()])
        days = days[distinct.indices.to_numpy()]
        times = days * _DAY_MS + ms
        times = times if has_zone else self._from_local(times)
        times[ms == UNREADABLE] = UNREADABLE
        return np.where(days <= AMBIGUOUS, days, times)

    def _day(self, text: str) -> int:
        """Return the days since 1970, or AMBIGUOUS if two possible orders give different days."""
        allowed = days_by_order(text)
        if self._order in allowed:
            allowed = {self._order: allowed[self._order]}
        days = {order: day for order, day in allowed.items() if day is not None}
        if not days:
            return UNREADABLE
        if len(allowed) > 1:
            self.fitting_orders.intersection_update(days)
        return AMBIGUOUS if len(distinct := set(days.values())) > 1 else distinct.pop()

    def _from_local(self, times: np.ndarray) -> np.ndarray:
        """Convert local times to UTC. An hour that the zone repeats is read as the first of the two."""
        if self._zone is None:
            return times
        quarters, which = np.unique(times.clip(-_DAY_MS, _LATEST_MS) // _QUARTER_HOUR_MS, return_inverse=True)
        clocks = (quarters * _QUARTER_HOUR_MS).astype("M8[ms]").astype(datetime)
        offsets = [self._zone.utcoffset(clock) or timedelta() for clock in clocks]
        shifted: np.ndarray = times - np.array(offsets, "m8[ms]").astype(np.int64)[which]
        return shifted


def _same_lengths(bounds: np.ndarray) -> bool:
    return len(bounds) == 2 or bool((bounds[1:] - bounds[:-1] == bounds[1]).all())


def _cell(column: pa.Array, row: int) -> object:
    return (
        column.slice(row, 1).cast(pa.int64())[0].as_py()
        if pa.types.is_timestamp(column.type)
        else column[row].as_py()
    )


def _fault(cell: object, code: int) -> Fault:
    if code == AMBIGUOUS:
        cause = "can be read in more than one order; set --date-order to dmy, mdy or ymd"
        return Fault(Reason.AMBIGUOUS_DATE, f"the date {shown(cell)} {cause}")
    cause = {
        UNREADABLE: "not a time from 1970 on, such as 2027-01-02T10:00:00Z or an epoch number",
        ROUNDED: "a number that has lost its last digits, as in a spreadsheet",
    }.get(code, "which is before 1970")
    return Fault(Reason.BAD_TIME, f"timestamp is {shown(cell)}, {cause}")
