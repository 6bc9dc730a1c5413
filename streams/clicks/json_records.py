"""Parse records as JSON objects, with limits on their size and depth."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec
import numpy as np

from streams.clicks.rejects import Fault, Faults, Reason, shown
from streams.schemas import errors
from streams.schemas import values as limits
from streams.schemas.decoder import SchemaDecoder

MAX_RECORD_BYTES, MAX_DEPTH = limits.MAX_RECORD_BYTES, limits.MAX_DEPTH

Object: TypeAlias = dict[str, Any]

# A float would round an id such as 9007199254740993.0.
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_DEPTH_CHANGES = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_EMPTY = Fault(Reason.EMPTY, "the record has no value")
_TOO_DEEP = Fault(Reason.TOO_DEEP, limits.TOO_DEEP)
_REASONS = {
    errors.NoRegistryError: Reason.NO_REGISTRY,
    errors.UnknownSchemaError: Reason.UNKNOWN_SCHEMA,
    errors.BadSchemaError: Reason.BAD_SCHEMA,
    errors.MismatchError: Reason.SCHEMA_MISMATCH,
    errors.TooLargeError: Reason.TOO_LARGE,
    errors.TooDeepError: Reason.TOO_DEEP,
}
# Matches each escape whole, so that the text after an escaped backslash is not taken for one.
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE | re.DOTALL)


def parse_topic(values: Sequence[bytes | None], faults: Faults, schemas: SchemaDecoder) -> list[Object]:
    """Do as `parse` does, for values that may also be in a schema registry's wire format.

    Raise RegistryError if the registry cannot be asked now.
    """
    if all(values) and min(values, default=b"{") >= b"\1":  # type: ignore[type-var, operator]
        return parse(values, faults)
    converted = list(values)
    for row, value in enumerate(values):
        try:
            converted[row] = schemas.as_json(value)
        except errors.RecordError as error:
            faults[row], converted[row] = Fault(_REASONS[type(error)], str(error)), b"{}"
    return parse(converted, faults)


def parse(values: Sequence[bytes | None], faults: Faults) -> list[Object]:
    """Return one object for each value. A bad value gives an empty object, and is added to `faults`.

    A JSON array is returned as {"events": array}.
    """
    if not all(values) or max(map(len, values), default=0) > 2 * MAX_DEPTH:  # type: ignore[arg-type]
        values = _within_limits(values, faults)
    objects: list[Any] = []
    rest = iter(values)
    while len(objects) < len(values):
        try:
            objects.extend(map(_decode, rest))  # type: ignore[arg-type]
        except (ValueError, ArithmeticError, RecursionError) as error:
            if (mended := _parse_mended(values[len(objects)] or b"")) is None:
                faults[len(objects)] = _fault_of(error)
            objects.append(mended or {})
    if set(map(type, objects)) - {dict}:
        for row in [row for row, value in enumerate(objects) if type(value) is not dict]:
            if type(objects[row]) is list:
                objects[row] = {"events": objects[row]}
            else:
                faults[row] = not_an_object(objects[row])
                objects[row] = {}
    return objects


def not_an_object(value: object) -> Fault:
    what = "null" if value is None else shown(value)
    return Fault(Reason.NOT_AN_OBJECT, f"{what} stands where a JSON object should")


def without_lone_surrogates(text: bytes) -> bytes:
    """Replace by U+FFFD each half of a surrogate pair in JSON, as JavaScript leaves when it cuts an emoji."""
    if b"\\ud" not in text and b"\\uD" not in text:
        return text
    return _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], text)


def _parse_mended(value: bytes) -> Any:
    """Parse a record whose only fault is a lone surrogate. Return None for any other."""
    with suppress(ValueError, ArithmeticError, RecursionError):
        if (mended := without_lone_surrogates(value)) != value:
            return _decode(mended)
    return None


def _within_limits(values: Sequence[bytes | None], faults: Faults) -> list[bytes | None]:
    kept = list(values)
    # Each level takes two brackets, so a short record that is too deep is not JSON at all.
    for row in [row for row, value in enumerate(values) if not value or len(value) > 2 * MAX_DEPTH]:
        if fault := _beyond_limits(values[row]):
            faults[row], kept[row] = fault, b"{}"
    return kept


def _beyond_limits(value: bytes | None) -> Fault | None:
    if not value:
        return _EMPTY
    if len(value) > MAX_RECORD_BYTES:
        cause = f"the record has {len(value):,} bytes; the limit is {MAX_RECORD_BYTES:,}"
        return Fault(Reason.TOO_LARGE, cause)
    if value.count(b"{") + value.count(b"[") <= MAX_DEPTH:
        return None
    depths = _DEPTH_CHANGES[np.frombuffer(_STRING.sub(b"", value), np.uint8)].cumsum()
    return _TOO_DEEP if depths.max(initial=0) > MAX_DEPTH else None


def _fault_of(error: Exception) -> Fault:
    if isinstance(error, UnicodeError) or "UTF-8" in str(error):
        return Fault(Reason.BAD_UTF8, "the record holds text that is not UTF-8")
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    if isinstance(error, ArithmeticError):
        return Fault(Reason.BAD_JSON, "a number's exponent is out of range")
    return Fault(Reason.BAD_JSON, str(error))
