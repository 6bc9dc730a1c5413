"""Columns of times, in any common spelling, as epoch milliseconds."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, get_args
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streams.clicks.columns import STRING, Column, as_text, is_text, layout
from streams.clicks.dates import LONGEST_TIME, Layout, layout_of
from streams.clicks.rejects import Fault, Faults, Reason, shown
from streams.clicks.settings import ClickSettings, DateOrder

# Below every time that can be written.
ABSENT, _UNREADABLE, _AMBIGUOUS, _ROUNDED = range(-(2**62), -(2**62) + 4)

_DAY_MS = 86_400_000
_QUARTER_MS = 900_000
_LATEST_MS = 253_402_214_400_000  # the last day of the year 9999
_UNIT_LIMITS = np.array([10**11, 10**14, 10**17])  # of seconds, ms and µs
_NS_PER_UNIT = np.array([10**9, 10**6, 10**3, 1])
_FIRST_YEAR = 1969  # its last hours, west of Greenwich, are in 1970
_MONTH_STARTS = np.arange("1969-01", "10000-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)
_CLOCK_LIMITS = np.array([23, 59, 60_999, 23, 59])[:, None]
_CLOCK_MS = np.array([3_600_000, 60_000, 1])[:, None]
_TO_SHAPE = bytes.maketrans(b"123456789", b"0" * 9).lower()
_NUMBER = re.compile(rb"\s*[-+]?0+(?P<fraction>[.,]0*)?(?P<exponent>e[-+]?0{1,3})?\s*")
_GROUPED_NUMBER = re.compile(
    r"\s*0{1,3}([,.'\s])000(?:\1(?:000))+\s*"
)  # as a spreadsheet shows 1,700,000,000


class TimeReader:
    def __init__(self, settings: ClickSettings) -> None:
        self._order = settings.date_order
        self._zone = None if settings.time_zone == "UTC" else ZoneInfo(settings.time_zone)
        self.fitting_orders: set[str] = set(get_args(DateOrder))
        """The orders that fit every date read so far. They settle a file's dates, and never a record's."""

    def read(self, column: Column, faults: Faults) -> np.ndarray:
        """Return the times, with ABSENT where there is none or a fault."""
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
            return _from_integers(_clamped(cells))
        if kind is str:
            return self._from_text(pa.array(cells, STRING))
        if kind in (Decimal, float):
            return _from_floats(np.array(cells, np.float64))
        if issubclass(kind, date):
            return self._from_text(pa.array([cell.isoformat() for cell in cells], STRING))
        return np.full(len(cells), ABSENT if cells[0] is None else _UNREADABLE)

    def _from_array(self, column: pa.Array) -> np.ndarray:
        kind = column.type
        if is_text(kind):
            unreadable: Faults = {}
            times = self._from_text(as_text(column, "timestamp", Reason.BAD_TIME, unreadable))
            times[list(unreadable)] = _UNREADABLE
            return times
        if pa.types.is_floating(kind):
            return _from_floats(column.to_numpy(zero_copy_only=False).astype(np.float64))
        if pa.types.is_signed_integer(kind):
            times = _from_integers(column.fill_null(0).to_numpy().astype(np.int64))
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
        bounds, data = layout(texts)
        raw, shaped = np.frombuffer(data, np.uint8), data.translate(_TO_SHAPE)
        first = shaped[: bounds[1]]
        if len(first) * len(texts) == len(data) and shaped == first * len(texts) and _even(bounds):
            return self._from_shape(first, texts, raw, bounds[:-1])
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(shaped)]
        shapes = pa.Array.from_buffers(pa.binary(), len(texts), buffers).dictionary_encode()
        codes = shapes.indices.to_numpy()
        groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        times = np.empty(len(texts), np.int64)
        for shape, rows in zip(shapes.dictionary.to_pylist(), groups, strict=True):
            times[rows] = self._from_shape(shape, texts.take(rows), raw, bounds[rows])
        return times

    def _from_shape(self, shape: bytes, texts: pa.Array, raw: np.ndarray, starts: np.ndarray) -> np.ndarray:
        if len(shape) > LONGEST_TIME or not shape.strip():
            return np.full(len(starts), _UNREADABLE if shape.strip() else ABSENT)
        if _GROUPED_NUMBER.fullmatch(shape.decode()):
            return self._from_text(pc.replace_substring_regex(texts, r"\D", ""))
        number = _NUMBER.fullmatch(shape)
        if number and shape.strip() not in (b"0" * 8, b"0" * 14):
            return _from_numerals(texts, number)
        if (form := layout_of(shape)) is None:
            return np.full(len(starts), _UNREADABLE)
        times = self._from_digits(form, raw.take(form.positions + starts))
        if number:  # 20240102 is a date if it can be one in these centuries
            is_date = (times >= 0) & (times < 4_102_444_800_000)
            return np.where(is_date, times, _from_numerals(texts, number))
        return times

    def _from_digits(self, form: Layout, digits: np.ndarray) -> np.ndarray:
        parts = np.add.reduceat(digits * form.weights, form.cuts, dtype=np.int32) + form.base
        hour = parts[3]
        if form.half:
            hour[:] = np.where(hour > 12, 99, hour % 12 + (12 if form.half == "p" else 0))
        days = self._days(form, parts)
        times = days * _DAY_MS + (parts[3:6] * _CLOCK_MS).sum(0)
        if form.zone_sign:
            times -= form.zone_sign * 60_000 * (parts[6] * 60 + parts[7])
        else:
            times = self._from_local(times)
        times[(parts[3:] > _CLOCK_LIMITS).any(0)] = _UNREADABLE
        return np.where(days <= _AMBIGUOUS, days, times)

    def _days(self, form: Layout, parts: np.ndarray) -> np.ndarray:
        """Return days since 1970, where all the orders that give a date give the same one."""
        orders = form.orders
        if len(orders) > 1 and self._order in orders:
            orders = (str(self._order),)
        readings = [_days_in_order(parts, order, form.short_year) for order in orders]
        if len(readings) == 1:
            return readings[0]
        days = np.max(readings, axis=0)
        readable = days != _UNREADABLE
        if readable.any():
            fits = [(reading[readable] != _UNREADABLE).all() for reading in readings]
            self.fitting_orders &= {order for order, fit in zip(orders, fits, strict=True) if fit}
        differ = [(reading != days) & (reading != _UNREADABLE) for reading in readings]
        return np.where(np.any(differ, axis=0), _AMBIGUOUS, days)

    def _from_local(self, times: np.ndarray) -> np.ndarray:
        """Move wall-clock times to UTC. An hour that a zone repeats is taken as the first of the two."""
        if self._zone is None:
            return times
        quarters, which = np.unique(times.clip(-_DAY_MS, _LATEST_MS) // _QUARTER_MS, return_inverse=True)
        clocks = (quarters * _QUARTER_MS).astype("M8[ms]").astype(datetime)
        offsets = [self._zone.utcoffset(clock) or timedelta() for clock in clocks]
        shifted: np.ndarray = times - np.array(offsets, "m8[ms]").astype(np.int64)[which]
        return shifted


def _even(bounds: np.ndarray) -> bool:
    return len(bounds) == 2 or bool((bounds[1:] - bounds[:-1] == bounds[1]).all())


def _days_in_order(parts: np.ndarray, order: str, short_year: bool) -> np.ndarray:
    year, month, day = parts[order.index("y")], parts[order.index("m")], parts[order.index("d")]
    if short_year:
        year = year + np.where(year < 70, 2000, 1900)
    months = year * 12 + month - (_FIRST_YEAR * 12 + 1)
    days = _MONTH_STARTS.take(months, mode="clip") + (day - 1)
    real = (month * day > 0) & (month <= 12) & (days < _MONTH_STARTS.take(months + 1, mode="clip"))
    return np.where(real, days, _UNREADABLE)


def _clamped(numbers: list[int]) -> np.ndarray:
    try:
        return np.array(numbers, np.int64)
    except OverflowError:
        return np.array([max(-1, min(number, 2**63 - 1)) for number in numbers])


def _from_integers(numbers: np.ndarray) -> np.ndarray:
    if numbers.min() >= 10**11 and numbers.max() < 10**14:
        return numbers
    per_unit = _NS_PER_UNIT[_UNIT_LIMITS.searchsorted(numbers, "right")]
    finer: np.ndarray = numbers // np.maximum(10**6 // per_unit, 1)
    return np.where(numbers < 10**11, numbers.clip(-1) * 1000, finer)


def _from_floats(numbers: np.ndarray) -> np.ndarray:
    finite = np.nan_to_num(numbers).clip(-1, 1e19)
    per_unit = _NS_PER_UNIT[_UNIT_LIMITS.searchsorted(finite, "right")]
    # To the nearest µs first: as a float, 1.001 s is a little under 1,001 ms.
    times = np.rint(finite * (per_unit / 1000)).astype(np.int64) // 1000
    return np.where(np.isnan(numbers), ABSENT, times)


def _from_numerals(texts: pa.Array, number: re.Match[bytes]) -> np.ndarray:
    whole = not (number["fraction"] or number["exponent"])
    with suppress(pa.ArrowInvalid):
        if not number["exponent"]:
            numbers = texts.cast(pa.int64() if whole else pa.float64()).to_numpy().copy()
            return _from_integers(numbers) if whole else _from_floats(numbers)
    cells = [Decimal(text.replace(",", ".")) for text in texts.to_pylist()]
    if whole:
        return _from_integers(_clamped(list(map(int, cells))))
    if number["exponent"] and len(number["fraction"] or "") < 7:
        return np.full(len(cells), _ROUNDED)
    return _from_floats(np.array(cells, np.float64))


def _cell(column: pa.Array, row: int) -> object:
    return (
        column.slice(row, 1).cast(pa.int64())[0].as_py()
        if pa.types.is_timestamp(column.type)
        else column[row].as_py()
    )


def _fault(cell: object, outcome: int) -> Fault:
    if outcome == _AMBIGUOUS:
        cause = "can be read in more than one order; set --date-order to dmy, mdy or ymd"
        return Fault(Reason.AMBIGUOUS_DATE, f"the date {shown(cell)} {cause}")
    cause = {
        _UNREADABLE: "not a time from 1970 on, such as 2027-01-02T10:00:00Z or an epoch number",
        _ROUNDED: "a number that has lost its last digits, as in a spreadsheet",
    }.get(outcome, "which is before 1970")
    return Fault(Reason.BAD_TIME, f"timestamp is {shown(cell)}, {cause}")
