"""Where the parts of a written time stand.

A time's shape is its text with every digit a 0. A log has few shapes, so each is studied once, and the
digits of all its times are then read together.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

LONGEST_TIME = 100  # bytes

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
# CST, IST and BST are left out: each names several zones.
_ZONE_HOURS = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONE_HOURS |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_ZONE = rf"""
    (?:\s*(?:utc|gmt)?\s*(?P<sign>[-+])(?P<zone_hour>00?)(?::?(?P<zone_minute>00))?(?!0)
        (?:\s*\(.*\)|\[.*\]|\ [a-z]{{3,4}}$)?
      |\s*(?P<zone>{"|".join(_ZONE_HOURS)})\b)?"""
_FRACTION = r"(?:[.,](?P<fraction>0{1,3})0*)?"
_CLOCKS = [
    re.compile(clock + _ZONE, re.VERBOSE)
    for clock in (
        rf"""(?:(?<=0)[t:_]|at\ |(?<!0))(?P<hour>00?):(?P<minute>00)(?::(?P<second>00){_FRACTION})?
             (?:\s*(?P<half>[ap])\.?m\b\.?)?""",
        rf"""(?:(?<=0)t|(?<=^0{{8}})[\ _-]?|(?<=0{{4}})\ (?=00\.)|(?<=-00)\ )
             (?P<hour>00)(?:[.-]?(?P<minute>00)(?:[.-]?(?P<second>00){_FRACTION})?)?""",
    )
]
_NOISE = re.compile(
    r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b|(?<=0)(?:st|nd|rd|th)\b"
)
_TOKEN = re.compile(r"0+|[^-0/.,\s年月日]+")

TrainingSpan = tuple[int, int]


class Layout(NamedTuple):
    """Part p of a time is `base[p]` plus the weighted bytes at `positions[cuts[p]:cuts[p + 1]]`.

    The parts: three of the date as written, hour, minute, milliseconds, and the zone's hours and minutes.
    """

    positions: np.ndarray
    weights: np.ndarray
    cuts: np.ndarray
    base: np.ndarray
    orders: tuple[str, ...]  # the ways in which the date's parts may be meant
    short_year: bool
    half: str | None  # "a" or "p" on a 12-hour clock
    zone_sign: int  # 0 if no zone is named


@lru_cache(maxsize=1024)
def layout_of(shape: bytes) -> Layout | None:
    """Study a shape in lower case. Return None if it is not that of a time."""
    # One character for each byte, so that positions hold.
    text = re.sub("[年月日\u00a0\u202f]", lambda found: " " * len(found[0].encode()), shape.decode())
    if not text.isascii():
        return None
    clock = next(filter(None, (pattern.search(text) for pattern in _CLOCKS)), None)
    found = clock.groupdict() if clock else {}
    if clock:
        text = text[: clock.start()].ljust(clock.end()) + text[clock.end() :]
    if not (date := _date(_NOISE.sub(lambda noise: " " * len(noise[0]), text))):
        return None
    date_parts, orders = date

    def digits(name: str, last_weight: int = 1) -> list[tuple[int, int]]:
        return _weighted(clock.span(name), last_weight) if clock and found[name] else []

    fraction = digits("fraction", 1000 // 10 ** len(found.get("fraction") or ""))
    parts = [_weighted(part, 1) if isinstance(part, tuple) else [] for part in date_parts]
    parts += [digits("hour"), digits("minute"), digits("second", 1000) + fraction]
    parts += [digits("zone_hour"), digits("zone_minute")]
    zone_hours = _ZONE_HOURS.get(found.get("zone") or "", 0)
    base = [part if isinstance(part, int) else 0 for part in date_parts] + [0, 0, 0, abs(zone_hours), 0]
    base = [
        fixed - ord("0") * sum(weight for _, weight in part) for fixed, part in zip(base, parts, strict=True)
    ]
    parts = [part or [(0, 0)] for part in parts]
    positions, weights = np.array([pair for part in parts for pair in part]).T
    west = found.get("sign") == "-" or zone_hours < 0
    return Layout(
        positions[:, None].copy(),
        weights[:, None].astype(np.int32),
        np.cumsum([0, *map(len, parts[:-1])]),
        np.array(base, np.int32)[:, None],
        orders,
        short_year=all(len(part) < 4 for part in parts[:3]),
        half=found.get("half"),
        zone_sign=0 if not (found.get("sign") or found.get("zone")) else -1 if west else 1,
    )


def _weighted(span: TrainingSpan, last_weight: int) -> list[tuple[int, int]]:
    return [(at, last_weight * 10 ** (span[1] - 1 - at)) for at in range(*span)]


def _date(text: str) -> tuple[list[TrainingSpan | int], tuple[str, ...]] | None:
    """Return the three parts of a date, each a span of digits or a named month, and their possible orders."""
    tokens = list(_TOKEN.finditer(text))
    if [token[0] for token in tokens] == ["0" * 8]:
        at = tokens[0].start()
        return [(at, at + 4), (at + 4, at + 6), (at + 6, at + 8)], ("ymd",)
    kinds = {"0": "n", "00": "n", "0000": "y"} | dict.fromkeys(_MONTHS, "m")
    orders = {
        "ynn": ("ymd",),
        "ymn": ("ymd",),
        "nmy": ("dmy",),
        "nmn": ("dmy",),
        "mny": ("mdy",),
        "mnn": ("mdy",),
        "nny": ("dmy", "mdy"),
        "nnn": ("dmy", "mdy", "ymd"),
    }.get("".join(kinds.get(token[0], "?") for token in tokens))
    if orders is None:
        return None
    if len(orders) == 3:
        # A year has two digits at least, and a date that starts with it pads its month too.
        whole = [len(token[0]) == 2 for token in tokens]
        orders = tuple(order for order in orders if (all(whole) if order == "ymd" else whole[2]))
    return ([_MONTHS.get(token[0]) or token.span() for token in tokens], orders) if orders else None
