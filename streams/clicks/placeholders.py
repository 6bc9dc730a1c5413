"""Placeholders: what a program writes in place of an id that it does not have."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

USUAL_TEXTS = (
    *("undefined", "Undefined", "UNDEFINED", "null", "Null", "NULL", "(null)", "<null>", "<nil>"),
    *("None", "NaN", "N/A", "n/a", "\\N", "(not set)", "(none)", "[object Object]"),
    *("00000000-0000-0000-0000-000000000000", "0" * 32),
)

_NO_TEXT = pa.scalar("")


class Placeholders:
    def __init__(self, more: Iterable[str] = ()) -> None:
        texts = [*USUAL_TEXTS, *more]
        self._texts = pa.array(texts)
        numbers = [
            int(text) for text in texts if text.removeprefix("-").isdecimal() and text == str(int(text))
        ]
        self._cells = frozenset([*texts, *numbers, UUID(int=0), *(text.encode() for text in texts)])

    def may_be_in(self, column: list[Any] | pa.Array) -> bool:
        """Return False if the column has none. For parsed JSON this is far cheaper than `cleared`."""
        with suppress(TypeError):  # a list or an object in place of an id
            return not (isinstance(column, list) and self._cells.isdisjoint(column))
        return True

    def cleared(self, texts: pa.Array) -> pa.Array:
        """Return the ids with "" for each placeholder."""
        found = pc.is_in(texts, self._texts)
        return pc.if_else(found, _NO_TEXT, texts) if found.true_count else texts

    def removed(self, column: list[Any] | pa.Array) -> list[Any] | pa.Array:
        """Return a column of any type with no placeholder in its text."""
        if not isinstance(column, list):
            return self.cleared(column) if column.type == pa.string() else column
        if not self.may_be_in(column):
            return column
        return [None if type(cell) is str and cell in self._cells else cell for cell in column]


USUAL = Placeholders()
