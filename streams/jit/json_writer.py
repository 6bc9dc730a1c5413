"""Writes JSON from kernels. Building Python objects for an encoder would cost as much as ranking does.

Each `put` writes at `at` and returns where it ended. Past the end of `out` it only counts, so the caller
learns the size it needs.
"""

from collections.abc import Callable

import numpy as np

from streams.jit.kernels import Bytes, step
from streams.jit.strings import Texts, unpack

_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_QUOTE, _BACKSLASH, _SPACE, _ZERO = b'"\\ 0'


@step
def put(out: Bytes, at: int, literal: bytes | Bytes) -> int:
    if at + len(literal) <= len(out):
        for i in range(len(literal)):
            out[np.uint64(at + i)] = literal[i]
    return at + len(literal)


@step
def _put_byte(out: Bytes, at: int, byte: int) -> int:
    if at < len(out):
        out[np.uint64(at)] = byte
    return at + 1


@step
def _put_digits(out: Bytes, at: int, number: int, digits: int) -> int:
    if at + digits <= len(out):
        rest = np.uint64(number)
        for place in range(at + digits - 1, at - 1, -1):
            out[np.uint64(place)] = np.uint64(_ZERO) + rest % np.uint64(10)
            rest //= np.uint64(10)
    return at + digits


@step
def put_count(out: Bytes, at: int, number: int) -> int:
    """Write an integer from 0 to 10^18."""
    digits, limit = 1, 10
    while number >= limit:
        digits, limit = digits + 1, limit * 10
    return _put_digits(out, at, number, digits)


@step
def put_fraction(out: Bytes, at: int, fraction: float) -> int:
    """Write a number from 0 to 1, with six decimals."""
    millionths = int(fraction * 1e6 + 0.5)
    at = put(out, _put_digits(out, at, millionths // 1_000_000, 1), b".")
    return _put_digits(out, at, millionths % 1_000_000, 6)


@step
def put_key(out: Bytes, at: int, key: int) -> int:
    """Write a 64-bit key as a string of 16 hex digits."""
    at = _put_byte(out, at, _QUOTE)
    for shift in range(60, -4, -4):
        at = _put_byte(out, at, _HEX[(key >> shift) & 15])
    return _put_byte(out, at, _QUOTE)


@step
def put_string(out: Bytes, at: int, text: Bytes, start: int, end: int) -> int:
    """Write the UTF-8 in `text[start:end]` as a JSON string."""
    at = _put_byte(out, at, _QUOTE)
    for i in range(start, end):
        byte = text[np.uint64(i)]
        if byte < _SPACE:
            at = _put_byte(out, put(out, at, b"\\u00"), _HEX[byte >> 4])
            byte = _HEX[byte & 15]
        elif byte == _QUOTE or byte == _BACKSLASH:  # noqa: SIM109
            at = _put_byte(out, at, _BACKSLASH)
        at = _put_byte(out, at, byte)
    return _put_byte(out, at, _QUOTE)


@step
def put_text(out: Bytes, at: int, texts: Texts, number: int) -> int:
    """Write one of `texts` as a JSON string."""
    return put_string(out, at, texts.data, texts.offsets[number], texts.offsets[number + 1])


@step
def put_json(out: Bytes, at: int, pieces: Texts, number: int) -> int:
    """Write one of `pieces`, which are JSON already."""
    return put(out, at, pieces.data[pieces.offsets[number] : pieces.offsets[number + 1]])


class Documents:
    """A buffer that kernels write JSON documents into. It is reused between calls, and grows as needed."""

    def __init__(self) -> None:
        self._buffer = np.empty(0, np.uint8)

    def render(self, count: int, write: Callable[[Texts], None]) -> list[bytes]:
        """Return the `count` documents that `write` puts in the texts it is given."""
        offsets = np.zeros(count + 1, np.int32)
        write(Texts(self._buffer, offsets))
        if offsets[-1] > len(self._buffer):
            self._buffer = np.empty(int(offsets[-1]) * 3 // 2, np.uint8)
            write(Texts(self._buffer, offsets))
        return unpack(Texts(self._buffer, offsets))
