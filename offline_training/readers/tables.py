"""Read delimited text (CSV, TSV and the like), for logs and catalogues alike.

This module finds the separator and the header, and splits the rows. The caller says what the columns mean.
"""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from io import BufferedReader
from itertools import chain
from typing import Any, NamedTuple

from offline_training.readers.bounded import LONG_ROW, TOO_LONG, TableLines
from streams.clicks.rejects import Fault, Faults, Reason
from streams.errors import NextclickError

SEPARATORS = (",", "\t", ";", "|", "::")

_MAX_COLUMNS = 16_384  # a spreadsheet's limit too
_SAMPLE_LINES = 500
_MAX_TITLE_ROWS = 50
_BATCH_ROWS, _BATCH_CELLS, _BATCH_BYTES = 1 << 16, 1 << 21, 1 << 24

Row = list[str]


class Layout(NamedTuple):
    """How a table is written."""

    separator: str
    skipped_lines: int  # before the first row of data, the header included
    width: int
    header: Row | None


class RowBatch(NamedTuple):
    rows: list[Row]  # as wide as the table; one with a fault is blank
    lines: list[int]  # the line that each row starts on
    faults: Faults


class TextTable:
    """An open file of delimited text. Find its layout, then read its rows once.

    With `strict_quotes`, text after a closing quote, as in `"Dusk" lamp`, makes a bad row.
    """

    def __init__(self, file: BufferedReader, separators: Sequence[str], strict_quotes: bool) -> None:
        self._strict_quotes = strict_quotes
        self._text = TableLines(file)
        self._head = self._text.head(_SAMPLE_LINES)
        self._at_end = False
        self.is_empty = not "".join(self._head).strip() and not self._text.head(1)
        self.samples = {separator: list(self._sample(separator)) for separator in separators}
        """The first rows as each separator splits them, each with the line that it ends on."""
        self.first_multiline_row: tuple[int, int] | None = None
        """The first and last line of the first row read whose quoted cell holds a line break."""

    def find_header(self, score: Callable[[Row], tuple[int, ...] | None]) -> Layout | None:
        """Return the layout whose header scores highest, if any. `score` gives None for what is no header.

        Titles have spaces too, so a space is the last choice, and needs a header as wide as the rows.
        """
        headers = [
            (separator != " ", points, -line, separator, row)
            for separator, rows in self.samples.items()
            for line, row in rows[:_MAX_TITLE_ROWS]
            if (points := score(row)) and (separator != " " or len(row) == self._regularity(" ")[1])
        ]
        if not headers:
            return None
        *_, minus_line, separator, header = max(headers)
        return Layout(separator, -minus_line, len(header), header)

    def guess_layout(self) -> tuple[Layout, list[Row]]:
        """Choose the separator that gives the most regular rows. Return the layout and a sample of rows."""
        separator = max(
            self.samples, key=lambda s: (self._regularity(s)[0] > 0.5, s != " ", self._regularity(s))
        )
        share, width = self._regularity(separator)
        sample = [
            (n, row) for n, row in self.samples[separator] if len(row) == width and sum(map(bool, row)) > 1
        ]
        if not share or not sample:
            raise NextclickError(
                f"no table: no rows of 2 to {_MAX_COLUMNS:,} columns parted by comma, tab, semicolon, | or ::"
            )
        line, rows = sample[0][0], [row for _, row in sample]
        if _is_header(rows[0], rows[1:]):
            return Layout(separator, line, width, rows[0]), rows[1:]
        return Layout(separator, line - 1, width, None), rows

    def batches(self, layout: Layout, min_cells: int) -> Iterator[RowBatch]:
        """Yield the rows in batches of bounded size, leaving out blank rows and repeats of the header.

        A row is padded to the table's width if it has at least `min_cells` cells, and is a fault otherwise.
        """
        (separator, skipped, width, header), text = layout, self._text
        reader = self._reader(chain(self._head[skipped:], text, self._note_end()), separator)
        max_rows, end_byte = min(_BATCH_ROWS, _BATCH_CELLS // width), _BATCH_BYTES
        first_name = header[0] if header else None
        rows, lines, faults = batch = RowBatch([], [], {})
        while True:
            line, fault = skipped + reader.line_num + 1, None
            text.row_start = text.bytes_read
            try:
                row = next(reader, None)
            except csv.Error as error:
                row, fault = ["?"], Fault(Reason.BAD_ROW, str(error))
            if (last_line := skipped + reader.line_num) > line:
                if fault or self._at_end:
                    raise NextclickError(f"line {line} opens a quote that takes in later rows; close it")
                self.first_multiline_row = self.first_multiline_row or (line, last_line)
            if row is None or len(rows) == max_rows or text.bytes_read > end_byte:
                if rows:
                    yield batch
                if row is None:
                    return
                rows, lines, faults = batch = RowBatch([], [], {})
                end_byte = text.bytes_read + _BATCH_BYTES
            first_cell = row[0].strip() if row else ""
            if not (first_cell or "".join(row).strip()):
                continue
            if first_cell == first_name and [cell.strip() for cell in row] == header:
                continue
            if len(row) != width:
                if row == LONG_ROW:
                    fault = TOO_LONG
                elif not fault and (len(row) < min_cells or any(row[width:])):
                    fault = Fault(Reason.BAD_ROW, f"the row has {len(row)} columns, and the table {width}")
                row = row[:width] + [""] * (width - len(row))
            if fault:
                faults[len(rows)], row = fault, [""] * width
            rows.append(row)
            lines.append(line)

    def _note_end(self) -> Iterator[str]:
        """Note that the reader asked past the last line. A row that it then returns has an open quote."""
        self._at_end = True
        yield from ()

    def _reader(self, lines: Iterable[str], separator: str) -> Any:
        if len(separator) > 1:  # `csv` takes only one character
            lines, separator = (line.replace("::", "\x1f") for line in lines), "\x1f"
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=self._strict_quotes)

    def _sample(self, separator: str) -> Iterator[tuple[int, Row]]:
        reader = self._reader(self._head, separator)
        while reader.line_num < len(self._head):
            with suppress(csv.Error):
                if len(cells := next(reader)) <= _MAX_COLUMNS and any(row := [c.strip() for c in cells]):
                    yield reader.line_num, row

    def _regularity(self, separator: str) -> tuple[float, int]:
        """Return the share of sampled rows with the commonest width (0 for one column), and that width."""
        rows = self.samples[separator]
        ((width, count),) = Counter(len(row) for _, row in rows).most_common(1) or [(0, 0)]
        return (round(count / len(rows), 1) if width > 1 else 0), width


def _is_header(row: Row, body: Sequence[Row]) -> bool:
    """Take `row` for a header if it holds no numbers, and some column below it holds only numbers."""
    numeric = [all(cell[:1].isdigit() for cell in column) for column in zip(*body, strict=True)]
    return any(numeric) and not any(cell[:1].isdigit() for cell in row)
