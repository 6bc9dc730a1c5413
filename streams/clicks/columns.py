"""Convert columns of any type to ids, queries and values.

Arrow and NumPy convert whole columns. Only the cells that they cannot handle go through Python one by one.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from types import NoneType
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streams.clicks.placeholders import USUAL, Placeholders
from streams.clicks.rejects import Fault, Faults, Reason, shown
from streams.events import MAX_ID_BYTES, MAX_QUERY_BYTES

Column: TypeAlias = list[Any] | pa.Array  # a list of parsed JSON values, or a column of a file

STRING = pa.string()
_NO_TEXT = pa.scalar("", STRING)
# The bytes that a whitespace character can start with, in UTF-8.
_MAY_START_BLANK = np.array([byte <= 0x20 or byte in b"\xc2\xe1\xe2\xe3" for byte in range(256)])
_LARGEST_VALUE = float(np.finfo(np.float32).max)


def id_text(value: object) -> str | ValueError:
    """Return a cell as text, or the error that says why not. 7 and 7.0 give "7", and null gives ""."""
    if isinstance(value, str):
        return value
    if type(value) is int or isinstance(value, UUID):
        return str(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        if abs(value) >= 2**53:
            return ValueError(f"is {value}, a float too large to be exact")
        value = Decimal(repr(value))
    if isinstance(value, Decimal):
        if abs(value.adjusted()) > MAX_ID_BYTES:
            return ValueError("has too many digits")
        return str(int(value)) if value == int(value) else f"{value:f}".rstrip("0")
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    return ValueError(f"is {shown(value)}, not text or a number")


def first_filled(columns: Sequence[Column]) -> Column:
    """Return each row's first cell that is neither null nor empty. `columns` hold one field, best first."""
    if len(columns) == 1:
        return columns[0]
    best, rest = columns[0], first_filled(columns[1:])
    if isinstance(best, list):
        if all(best) and float not in set(map(type, best)):  # Parquet's NaN is a null
            return best
    elif not isinstance(rest, list) and best.type == rest.type == STRING:
        return pc.if_else(pc.not_equal(best, _NO_TEXT).fill_null(False), best, rest)
    pairs = zip(_as_list(best), _as_list(rest), strict=True)
    return [other if cell is None or cell == "" or cell != cell else cell for cell, other in pairs]


def best_of(field: str, columns: Sequence[Column]) -> Column:
    """Like `first_filled`, but a placeholder for an id also gives way to the next column."""
    if len(columns) == 1:
        return columns[0]
    return first_filled(list(map(USUAL.removed, columns)) if field.endswith("_id") else columns)


def _as_list(column: Column) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


def as_text(column: Column, field: str, reason: Reason, faults: Faults) -> pa.Array:
    """Return strings without nulls. A cell that cannot be text is left empty, and added to `faults`."""
    if (whole := _whole_as_text(column)) is not None:
        return whole.fill_null(_NO_TEXT) if whole.null_count else whole
    texts = [cell if type(cell) is str else id_text(cell) for cell in _as_list(column)]
    for row in [row for row, text in enumerate(texts) if type(text) is not str]:
        faults.setdefault(row, Fault(reason, f"{field} {texts[row]}"))
        texts[row] = ""
    return pa.array(texts, STRING)


def _whole_as_text(column: Column) -> pa.Array | None:
    """Convert the whole column in Arrow, or return None if it needs converting cell by cell."""
    with suppress(pa.ArrowException, OverflowError):
        if isinstance(column, list):
            if type(column[0]) is not int:
                return pa.array(column, STRING)
            if set(map(type, column)) <= {int, NoneType}:
                return pa.array(column, pa.int64()).cast(STRING)
        elif pa.types.is_floating(column.type):
            if (pc.max(pc.abs(column)).as_py() or 0) < 2**53:
                return column.cast(pa.int64()).cast(STRING)
        elif pa.types.is_integer(column.type) or is_text(column.type):
            return column.cast(STRING)
    return None


def is_text(kind: pa.DataType) -> bool:
    return kind in (STRING, pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


def string_buffers(texts: pa.Array) -> tuple[np.ndarray, bytes]:
    """Return the strings' offsets, starting at 0, and the bytes that they point into."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    first, end = int(bounds[0]), int(bounds[-1])
    return bounds - first if first else bounds, data[first:end].to_pybytes() if end > first else b""


def replaced(texts: pa.Array, changes: dict[int, str]) -> pa.Array:
    """Return `texts` with new strings in some rows."""
    if not changes:
        return texts
    mask = np.zeros(len(texts), np.bool_)
    mask[list(changes)] = True
    return pc.replace_with_mask(texts, mask, pa.array([changes[row] for row in sorted(changes)], STRING))


def _suspect_cells(texts: pa.Array, limit: int) -> tuple[dict[int, str], np.ndarray]:
    """Return, by row, the cells that may be blank, are too long or hold a NUL; and every cell's size."""
    bounds, data = string_buffers(texts)
    sizes = bounds[1:] - bounds[:-1]
    if not data:
        return {}, sizes
    raw = np.frombuffer(data, np.uint8)
    suspect = _MAY_START_BLANK.take(raw.take(bounds[:-1], mode="clip"))
    if len(data) > limit:
        suspect |= sizes > limit
    if b"\0" in data:
        suspect[np.searchsorted(bounds, np.flatnonzero(raw == 0), "right") - 1] = True
    rows = suspect.nonzero()[0]
    return dict(zip(rows.tolist(), texts.take(rows).to_pylist(), strict=True)) if len(rows) else {}, sizes


def text_problem(text: str, limit: int) -> str | None:
    """Return why `text` cannot be an id or an event type, or None if it can."""
    if len(text.encode()) > limit:
        return f"{shown(text)} is longer than {limit:,} bytes"
    return f"{shown(text)} holds a NUL character" if "\0" in text else None


def ids(
    column: Column,
    field: str,
    faults: Faults,
    limit: int = MAX_ID_BYTES,
    placeholders: Placeholders | None = None,
) -> tuple[pa.Array, np.ndarray]:
    """Return the ids exactly as given, and their sizes in bytes.

    Blank and invalid ones become empty, and so do `placeholders`.
    """
    texts = as_text(column, field, Reason.BAD_ID, faults)
    if placeholders and placeholders.may_be_in(column):
        texts = placeholders.cleared(texts)
    suspect, sizes = _suspect_cells(texts, limit)
    cleared = {}
    for row, text in suspect.items():
        if text.isspace():
            cleared[row] = ""
        elif cause := text_problem(text, limit):
            faults.setdefault(row, Fault(Reason.BAD_ID, f"{field} {cause}"))
            cleared[row] = ""
    if cleared:
        sizes[list(cleared)] = 0
    return replaced(texts, cleared), sizes


def queries(column: Column) -> tuple[pa.Array, np.ndarray]:
    """Return the queries, cut to their limit, and which rows have one. Only text or a number is a query."""
    texts = as_text(column, "query", Reason.BAD_VALUE, {})
    suspect, sizes = _suspect_cells(texts, MAX_QUERY_BYTES)
    for row, text in suspect.items():
        cut = text.replace("\0", " ").encode()[:MAX_QUERY_BYTES].decode(errors="ignore")
        suspect[row] = "" if cut.isspace() else cut
        sizes[row] = len(suspect[row])
    return replaced(texts, suspect), sizes > 0


def values(
    column: Column, faults: Faults, field: str = "value", dtype: type[np.floating] = np.float32
) -> np.ndarray:
    """Return finite numbers, and NaN where there is none."""
    return _numbers(column, faults, field).astype(dtype, copy=False)


def _numbers(column: Column, faults: Faults, field: str) -> np.ndarray:
    if isinstance(column, list):
        if not set(map(type, column)) <= {int, float, Decimal, NoneType}:
            return _numbers_by_cell(column, faults, field)
    elif is_text(column.type):
        spellings = column.dictionary_encode(null_encoding="encode")
        found: Faults = {}
        codes = spellings.indices.to_numpy()
        numbers: np.ndarray = _numbers_by_cell(spellings.dictionary.to_pylist(), found, field)[codes]
        for row in np.flatnonzero(np.isin(codes, list(found))).tolist():
            faults.setdefault(row, found[codes[row]])
        return numbers
    elif not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return _numbers_by_cell(column.to_pylist(), faults, field)
    cells = column if isinstance(column, list) else column.to_numpy(zero_copy_only=False)
    with suppress(OverflowError):
        numbers = np.array(cells, np.float64)
        if not (np.abs(numbers) > _LARGEST_VALUE).any():
            return numbers
    return _numbers_by_cell(_as_list(column), faults, field)


def _numbers_by_cell(cells: list[Any], faults: Faults, field: str) -> np.ndarray:
    numbers = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        if cell is None:
            continue
        try:
            numbers[row] = _value(cell)
        except (ValueError, TypeError, OverflowError):
            faults.setdefault(row, Fault(Reason.BAD_VALUE, f"{field} is {shown(cell)}, not a usable number"))
    return numbers


def _value(cell: Any) -> float:
    if isinstance(cell, str):
        # A comma is a decimal mark, except in 1,234, which may as well be a thousand.
        cell = re.sub(r"^(-?\d+),(\d{1,2}|\d{4,})$", r"\1.\2", cell.strip()) or "nan"
    if isinstance(cell, bool) or abs(number := float(cell)) > _LARGEST_VALUE:
        raise ValueError
    return number
