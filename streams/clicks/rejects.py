"""The reasons for which an event is rejected, and how a bad value is quoted in a message."""

import reprlib
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple, TypeAlias


class Reason(StrEnum):
    """Dead letters and metrics carry these codes, so they must not change."""

    EMPTY = "empty"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    BAD_JSON = "bad_json"
    BAD_UTF8 = "bad_utf8"
    NOT_AN_OBJECT = "not_an_object"
    TOO_MANY_EVENTS = "too_many_events"
    BAD_ROW = "bad_row"
    NO_USER = "no_user"
    NO_ITEM = "no_item"
    NO_TIME = "no_time"
    BAD_ID = "bad_id"
    BAD_TYPE = "bad_type"
    BAD_TIME = "bad_time"
    AMBIGUOUS_DATE = "ambiguous_date"
    BAD_VALUE = "bad_value"
    NO_REGISTRY = "no_registry"
    UNKNOWN_SCHEMA = "unknown_schema"
    BAD_SCHEMA = "bad_schema"
    SCHEMA_MISMATCH = "schema_mismatch"


class Fault(NamedTuple):
    reason: Reason
    cause: str


Faults: TypeAlias = dict[int, Fault]  # by row; a row keeps the first fault found in it

_SHOWN_CHARS = 60


def shown(value: object) -> str:
    """Quote a user's value for a message: short, on one line, without control characters."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        text = repr(value[:_SHOWN_CHARS])
    else:
        text = str(value) if isinstance(value, Decimal) else reprlib.repr(value)
    return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"
