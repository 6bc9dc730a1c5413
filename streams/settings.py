"""Settings of the stream stages, and the value types that all settings share.

Settings modules import nothing heavy: `--help` loads them.
"""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _duration(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *(ms|s|m|h|d)", str(value).strip())):
        raise ValueError("write a duration with its unit, as in 500ms, 90s, 30m, 6h or 30d")
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]])


def _names(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _pairs(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [pair.partition("=") for pair in _names(value)]
    if not all(sign for _, sign, _ in pairs):
        raise ValueError("write name=value, with commas between several")
    return {name.strip(): text.strip() for name, _, text in pairs}


# A flag or a variable spells a list as `a,b` and a table as `a=1,b=2`; nextclick.toml may too.
Duration = Annotated[timedelta, BeforeValidator(_duration), Field(ge=timedelta(milliseconds=1))]
FROM_COMMAS = BeforeValidator(_names)
FROM_PAIRS = BeforeValidator(_pairs)


def milliseconds(duration: timedelta) -> int:
    return duration // timedelta(milliseconds=1)


class SettingsGroup(BaseModel):
    """Settings that one part needs. Names are unique over all groups; each docstring is its help text."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


class BehaviourSettings(SettingsGroup):
    session_gap: Duration = timedelta(minutes=30)
    """A longer pause than this starts a new session."""
    window: Duration = timedelta(minutes=15)
    """Length of the sliding behaviour window."""
    visitor_expiry: Duration = timedelta(days=30)
    """A visitor idle for longer than this is forgotten."""
