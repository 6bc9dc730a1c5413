"""CSV and its kin."""

import csv
from collections.abc import Iterator
from functools import partial
from io import BufferedReader
from itertools import chain
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offline_training.readers.bounded import LONG_ROW, TOO_LONG, TableLines
from offline_training.readers.chunks import CHUNK_ROWS, MAIN_FIELDS, Chunks, column_chunk
from offline_training.readers.layout import HEAD_LINES, Row, TableLayout, find_layout, table_reader
from streams.clicks.columns import Column
from streams.clicks.mapping import FieldMapping
from streams.clicks.rejects import Fault, Faults, Reason, shown
from streams.errors import NextclickError

_CHUNK_BYTES, _CHUNK_CELLS = 1 << 24, 1 << 21
_NULLS = pa.array(["NULL", "null", "\\N", "NaN", "nan", "None", "NA", "N/A", "n/a", "#N/A"])


def read_table(file: BufferedReader, mapping: FieldMapping) -> Chunks:
    text = TableLines(file)
    head = text.head(HEAD_LINES)
    if not "".join(head).strip() and not text.head(1):
        return
    layout = find_layout(head, mapping)
    for rows, lines, faults in _parse(head, text, layout):
        chunk = column_chunk(
            layout.columns, layout.names, partial(_cells, rows, faults), faults, lines, "line"
        )
        yield chunk._replace(remarks=layout.remarks)


def _parse(
    head: list[str], text: TableLines, layout: TableLayout
) -> Iterator[tuple[list[Row], list[int], Faults]]:
    """Yield rows with their line numbers. One that cannot be used is blank, and has a fault."""
    reader, width = table_reader(chain(head[layout.first_line :], text), layout.separator), len(layout.names)
    most_rows, chunk_end = min(CHUNK_ROWS, _CHUNK_CELLS // width), _CHUNK_BYTES
    # Some programs leave out a row's last cells if they are empty.
    needed = max((found[0] + 1 for field, found in layout.columns.items() if field in MAIN_FIELDS), default=1)
    ran_on = False
    rows: list[Row] = []
    lines: list[int] = []
    faults: Faults = {}
    while True:
        line, fault = layout.first_line + reader.line_num + 1, None
        text.row_start = text.bytes_read
        try:
            if (row := next(reader, None)) is None or len(rows) == most_rows or text.bytes_read > chunk_end:
                yield from [(rows, lines, faults)] if rows else []
                rows, lines, faults, chunk_end = [], [], {}, text.bytes_read + _CHUNK_BYTES
            if row is None:
                return
        except csv.Error as error:
            if layout.first_line + reader.line_num > line:
                raise NextclickError(
                    f"line {line} opens a quote that takes in later rows; close it"
                ) from None
            row, fault = ["?"], Fault(Reason.BAD_ROW, str(error))
        if (not (row and row[0].strip()) and not "".join(row).strip()) or row == layout.header:
            continue
        if len(row) != width:
            if row == LONG_ROW:
                fault = TOO_LONG
            elif not fault and (len(row) < needed or any(row[width:])):
                fault = Fault(Reason.BAD_ROW, f"the row has {len(row)} columns, and the table {width}")
            row = row[:width] + [""] * (width - len(row))
        if not ran_on and (last := layout.first_line + reader.line_num) > line:
            ran_on = True
            layout.remarks.append(f"lines {line} to {last} are one row, since a quoted cell spans them")
        if fault:
            faults[len(rows)], row = fault, [""] * width
        rows.append(row)
        lines.append(line)


def _cells(rows: list[Row], faults: Faults, field: str, at: int) -> Column:
    texts = list(map(itemgetter(at), rows))
    cells = pc.utf8_trim_whitespace(pa.array(texts, pa.string()))
    if field != "query":
        cells = pc.if_else(pc.is_in(cells, _NULLS), "", cells)
    if field.endswith("_id") and pc.any(pc.match_substring(cells, ".")).as_py():
        # A program that took the ids for numbers writes 123 as 123.0, and a spreadsheet rounds long ones.
        cells = pc.replace_substring_regex(cells, r"^(0|[1-9]\d*)\.0$", r"\1")
        for row in np.flatnonzero(pc.match_substring_regex(cells, r"^\d\.\d+[eE]\+\d+$")).tolist():
            cause = f"{field} is {shown(texts[row])}, a number that has lost its last digits; save it as text"
            faults.setdefault(row, Fault(Reason.BAD_ID, cause))
    return cells
