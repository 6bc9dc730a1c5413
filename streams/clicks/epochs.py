"""Convert epoch numbers to epoch milliseconds.

A number's size gives its unit: seconds below 10^11, milliseconds below 10^14, microseconds below 10^17,
and nanoseconds above.
"""

import re
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa

# Codes that stand in for a time in an array of times. They lie below every time that can be written.
ABSENT, UNREADABLE, AMBIGUOUS, ROUNDED = range(-(2**62), -(2**62) + 4)

# Matches the shape of a number: its text in lower case, with every digit a 0.
NUMBER = re.compile(rb"\s*[-+]?0+(?P<fraction>[.,]0*)?(?P<exponent>e[-+]?0{1,3})?\s*")

_UNIT_LIMITS = np.array([10**11, 10**14, 10**17])
_NS_PER_UNIT = np.array([10**9, 10**6, 10**3, 1])


def from_integers(numbers: np.ndarray | list[int]) -> np.ndarray:
    try:
        numbers = np.array(numbers, np.int64)
    except OverflowError:
        numbers = np.array([max(-1, min(number, 2**63 - 1)) for number in numbers])
    if numbers.min() >= 10**11 and numbers.max() < 10**14:
        return numbers
    per_unit = _NS_PER_UNIT[_UNIT_LIMITS.searchsorted(numbers, "right")]
    finer: np.ndarray = numbers // np.maximum(10**6 // per_unit, 1)
    return np.where(numbers < 10**11, numbers.clip(-1) * 1000, finer)


def from_floats(numbers: np.ndarray) -> np.ndarray:
    finite = np.nan_to_num(numbers).clip(-1, 1e19)
    per_unit = _NS_PER_UNIT[_UNIT_LIMITS.searchsorted(finite, "right")]
    # Round to the nearest µs first: as a float, 1.001 s is a little under 1,001 ms.
    times = np.rint(finite * (per_unit / 1000)).astype(np.int64) // 1000
    return np.where(np.isnan(numbers), ABSENT, times)


def from_numerals(texts: pa.Array, number: re.Match[bytes]) -> np.ndarray:
    """Convert strings of one shape, which `NUMBER` matched. One such as 1.7E+12 gives ROUNDED."""
    whole = not (number["fraction"] or number["exponent"])
    with suppress(pa.ArrowInvalid):
        if not number["exponent"]:
            numbers = texts.cast(pa.int64() if whole else pa.float64()).to_numpy()
            return from_integers(numbers) if whole else from_floats(numbers)
    cells = [Decimal(text.replace(",", ".")) for text in texts.to_pylist()]
    if whole:
        return from_integers(list(map(int, cells)))
    if number["exponent"] and len(number["fraction"] or "") < 7:
        return np.full(len(cells), ROUNDED)
    return from_floats(np.array(cells, np.float64))
