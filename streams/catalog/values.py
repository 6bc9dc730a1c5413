"""Convert a record's values to an item's availability, group, title, categories and tags."""

import re
from contextlib import suppress
from typing import Any

from streams.catalog.shops import AVAILABLE, UNAVAILABLE
from streams.catalog_records import MAX_LABEL, MAX_LABELS, MAX_TITLE, checked_id
from streams.clicks.columns import id_text
from streams.clicks.mapping import plain_name
from streams.clicks.placeholders import USUAL_TEXTS

_WORDS = dict.fromkeys(AVAILABLE.split(), True) | dict.fromkeys(UNAVAILABLE.split(), False)
_SCHEMA_ORG = re.compile(r"^(https?://(www\.)?schema\.org/|schema:)", re.IGNORECASE)
_COUNT = re.compile(r"-?\d+([.,]\d+)?")
_NO_GROUP = frozenset(map(str.casefold, (*USUAL_TEXTS, "nil", "na", "<na>", "#n/a", "false", "-", "0", "-1")))


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def availability(value: Any) -> bool | None:
    """Read a boolean, a word such as "in stock", or a stock count. Return None for anything else."""
    if isinstance(value, bool):
        return value
    if _COUNT.fullmatch(text := "" if isinstance(value, dict | list) else str(value).strip()):
        return float(text.replace(",", ".")) > 0
    return _WORDS.get(plain_name(_SCHEMA_ORG.sub("", text)))


def is_negative(value: Any) -> bool:
    """Return whether a count is below 0, which often means that the stock is not tracked."""
    return availability(value) is False and str(value).lstrip().startswith("-")


def group_id(value: Any) -> str:
    """Return the id of a variant's product, or "" for a placeholder and for a value that is no id."""
    with suppress(ValueError):
        if (text := checked_id(value)).strip().casefold() not in _NO_GROUP:
            return text
    return ""


def title(value: Any) -> str:
    return text.strip()[:MAX_TITLE] if isinstance(text := id_text(value), str) else ""


def labels(value: Any, separators: str) -> list[str]:
    """Read categories or tags from a list, or from text that the pattern `separators` splits."""
    if isinstance(value, str):
        if re.fullmatch(r"\s*\[.*]\s*", value):  # a list that was written into a cell
            value = re.findall(r"""["']([^"']*)["']""", value)
        else:
            value = [part.replace("\\,", ",") for part in re.split(separators, value)]
    entries = map(id_text, value if isinstance(value, list) else [value])
    texts = [text.strip()[:MAX_LABEL] for text in entries if isinstance(text, str)]
    return list(dict.fromkeys(filter(None, texts)))[:MAX_LABELS]
