"""Parse written dates and times, and detect the ambiguous ones such as 01/02/2024.

Strings come in groups of one shape: their text in lower case, with every digit a 0. A log has few shapes
and few distinct dates, so Python runs once for each of those, and Arrow does the work for each row.

A lenient parser such as dateutil's does not fit here. It runs once a row, fills missing parts with today's
date, swaps day and month when the given order fails, and reads GMT+2 as two hours west.
"""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streams.clicks.columns import string_buffers
from streams.clicks.epochs import UNREADABLE

_ISO = re.compile(rb"0000-00-00(?:[t ]00:00(?::00(?:\.0{1,3}(?P<finer>0*))?)?(?P<zone>z|[-+]00(?::?00)?)?)?")

# CST, IST and BST are left out: each names several zones.
_ZONE_HOURS = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONE = rf"""
    (?:\s*(?:utc|gmt)?\s*(?P<sign>[-+])(?P<zone_hour>00?)(?::?(?P<zone_minute>00))?(?!0)
        (?:\s*\(.*\)|\[.*\]|\ [a-z]{{3,4}}$)?
      |\s*(?P<zone>{"|".join(_ZONE_HOURS)})\b)?"""
_FRACTION = r"(?:[.,](?P<fraction>0{1,3})0*)?"
_TIMES_OF_DAY = [  # with colons, as in 10:30:00 pm; then without, as in T103000 or 10.30.00
    re.compile(pattern + _ZONE, re.VERBOSE)
    for pattern in (
        rf"""(?:(?<=0)[t:_]|at\ |(?<!0))(?P<hour>00?):(?P<minute>00)(?::(?P<second>00){_FRACTION})?
             (?:\s*(?P<am_pm>[ap])\.?m\b\.?)?""",
        rf"""(?:(?<=0)t|(?<=^0{{8}})[\ _-]?|(?<=0{{4}})\ (?=00\.)|(?<=-00)\ )
             (?P<hour>00)(?:[.-]?(?P<minute>00)(?:[.-]?(?P<second>00){_FRACTION})?)?""",
    )
]
_PLACE_VALUES = np.array([100, 10, 1])

_WIDE_SEPARATORS = re.compile("[年月日\u00a0\u202f]")
_WEEKDAY_OR_ORDINAL = re.compile(
    r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b|(?<=\d)(?:st|nd|rd|th)\b"
)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
# How a date's three parts are written (Y is four digits, n is one or two, M is a month's name), and the
# orders of day, month and year that this allows.
_ORDERS = {"Ynn": "ymd", "YMn": "ymd", "nMY": "dmy", "nMn": "dmy", "MnY": "mdy", "Mnn": "mdy"}
_ORDERS |= {"nnY": "dmy mdy", "nnn": "dmy mdy ymd"}
_EPOCH = date(1970, 1, 1).toordinal()


def parse_iso(texts: pa.Array, shape: bytes) -> tuple[np.ndarray, bool] | None:
    """Return epoch milliseconds and whether the shape names a zone. Return None unless all are ISO 8601."""
    if not (iso := _ISO.fullmatch(shape)):
        return None
    if iso["finer"]:  # Arrow refuses digits beyond the unit
        texts = pc.binary_replace_slice(texts, *iso.span("finer"), "")
    try:
        times = texts.cast(pa.timestamp("ms", "UTC" if iso["zone"] else None))
    except pa.ArrowInvalid:
        return None
    return times.view(pa.int64()).to_numpy().copy(), bool(iso["zone"])


@lru_cache(maxsize=1024)
def _find_time_of_day(shape: bytes) -> re.Match[str] | None:
    # Keep one character for each byte, so that the match's positions are byte offsets.
    text = _WIDE_SEPARATORS.sub(lambda found: " " * len(found[0].encode()), shape.decode())
    matches = (pattern.search(text) for pattern in _TIMES_OF_DAY)
    return next(filter(None, matches), None) if text.isascii() else None


def split_time_of_day(texts: pa.Array, shape: bytes) -> tuple[pa.Array, np.ndarray, bool]:
    """Return the dates as text, the milliseconds since midnight, and whether the shape names a zone.

    The zone's offset is subtracted from the milliseconds. They are UNREADABLE for a time such as 24:30.
    """
    if not (match := _find_time_of_day(shape)):
        return texts, np.zeros(len(texts), np.int64), False
    parts = match.groupdict()
    digits = np.frombuffer(string_buffers(texts)[1], np.uint8).reshape(len(texts), -1) - ord("0")

    def number(name: str) -> Any:
        start, end = match.span(name)
        return digits[:, start:end] @ _PLACE_VALUES[start - end :] if parts[name] else 0

    hour, minute, second, zone_hour, zone_minute = map(
        number, ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    if am_pm := parts.get("am_pm"):
        hour = np.where(hour > 12, 99, hour % 12 + (12 if am_pm == "p" else 0))
    offset = (zone_hour + _ZONE_HOURS.get(parts["zone"], 0)) * 60 + zone_minute
    minutes = hour * 60 + minute + (offset if parts["sign"] == "-" else -offset)
    ms = (minutes * 60 + second) * 1000 + number("fraction") * 10 ** (3 - len(parts["fraction"] or ""))
    valid = (hour < 24) & (minute < 60) & (second <= 60) & (zone_hour < 24) & (zone_minute < 60)
    dates = pc.binary_replace_slice(texts, *match.span(), " ")
    return dates, np.where(valid, ms, UNREADABLE), bool(parts["sign"] or parts["zone"])


@lru_cache(maxsize=1 << 15)
def days_by_order(text: str) -> dict[str, int | None]:
    """Return the days since 1970 for each order that the date's spelling allows, such as "dmy".

    An order gives None if the calendar has no such day. Text that is no date allows no order.
    """
    text = _WIDE_SEPARATORS.sub(" ", text)
    if not text.isascii():
        return {}
    parts = re.findall(r"\d+|[^-\d/.,\s]+", _WEEKDAY_OR_ORDINAL.sub(" ", text.lower()))
    if len(parts) == 1 and len(digits := parts[0]) == 8:
        parts = [digits[:4], digits[4:6], digits[6:]]
    spelling = "".join(map(_kind_of_part, parts))
    orders = _ORDERS.get(spelling, "").split()
    if spelling == "nnn":  # a year has two digits, and a date that starts with it pads its month and day
        padded = [len(part) == 2 for part in parts]
        orders = [order for order in orders if (all(padded) if order == "ymd" else padded[2])]
    days: dict[str, int | None] = dict.fromkeys(orders)
    for order in orders:
        year, month, day = (_MONTHS.get(part := parts[order.index(name)]) or int(part) for name in "ymd")
        if "Y" not in spelling:
            year += 2000 if year < 70 else 1900
        with suppress(ValueError):
            if year >= 1969:  # its last hours, west of Greenwich, are in 1970
                days[order] = date(year, month, day).toordinal() - _EPOCH
    return days


def _kind_of_part(part: str) -> str:
    if part.isdecimal():
        return {1: "n", 2: "n", 4: "Y"}.get(len(part), "?")
    return "M" if part in _MONTHS else "?"
