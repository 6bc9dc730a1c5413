"""The limits on a record, and how the values that JSON lacks are written in it."""

import msgspec
import numpy as np

from streams.schemas.errors import TooDeepError, TooLargeError

MAX_RECORD_BYTES = 1 << 20
MAX_DEPTH = 256
MAX_VALUES = 200_000

TOO_DEEP = f"the record is nested more than {MAX_DEPTH} levels deep"
TOO_MANY_VALUES = f"the record holds too many values; the limit is about {MAX_VALUES:,}"

_encode = msgspec.json.Encoder(decimal_format="number").encode


def to_json(record: object) -> bytes:
    """Write times as ISO 8601, decimals as exact numbers, and NaN as null."""
    try:
        text = _encode(record)
    except RecursionError:
        raise TooDeepError(TOO_DEEP) from None
    if len(text) > MAX_RECORD_BYTES:
        raise TooLargeError(f"the record has {len(text):,} bytes as JSON; the limit is {MAX_RECORD_BYTES:,}")
    return text


def bytes_as_text(data: bytes) -> str:
    """Return UTF-8 as its text, and other bytes, such as a binary id, in hexadecimal."""
    try:
        return data.hex() if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return data.hex()


def short_float(number: float) -> float:
    """Return a 32-bit float as it was written: 19.99, not 19.989999771118164."""
    return float(str(np.float32(number)))
