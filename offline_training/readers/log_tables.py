"""Read a log from delimited text."""

from functools import partial
from io import BufferedReader
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from offline_training.readers.chunks import MAIN_FIELDS, Chunks, column_chunk, require_columns
from offline_training.readers.table_columns import guess_columns
from offline_training.readers.tables import SEPARATORS, Row, TextTable
from streams.clicks.columns import Column
from streams.clicks.field_names import PREVIOUS_ID
from streams.clicks.mapping import FieldMapping
from streams.clicks.rejects import Fault, Faults, Reason, shown
from streams.clicks.settings import DETAIL_FIELDS
from streams.clicks.table_ids import ROUNDED, ROUNDED_CAUSE, WHOLE_FLOAT

_NULLS = pa.array(["NULL", "null", "\\N", "NaN", "nan", "None", "NA", "N/A", "n/a", "#N/A"])


def read_table(file: BufferedReader, mapping: FieldMapping) -> Chunks:
    table = TextTable(file, (*SEPARATORS, " "), strict_quotes=True)
    if table.is_empty:
        return
    sample: list[Row] = []
    remarks: list[str] = []
    if not (layout := table.find_header(partial(_header_score, mapping))):
        layout, sample = table.guess_layout()
    if layout.header:
        names, columns = layout.header, mapping.columns(layout.header)
    else:
        names = [f"column {number}" for number in range(1, layout.width + 1)]
        columns, remarks = guess_columns(sample, mapping)
        if titles := [line for line, _ in table.samples[layout.separator] if line <= layout.skipped_lines]:
            remarks.append(f"skipped what stands above the rows, up to line {titles[-1]}")
    require_columns(columns, names, mapping)

    # Some programs leave out a row's last cells if they are empty.
    min_cells = max((found[0] + 1 for field, found in columns.items() if field in MAIN_FIELDS), default=1)
    for rows, lines, faults in table.batches(layout, min_cells):
        chunk = column_chunk(columns, names, partial(_cells, rows, faults), faults, lines, "line")
        span = table.first_multiline_row
        joined = [f"lines {span[0]} to {span[1]} are one row, since a quoted cell spans them"] if span else []
        yield chunk._replace(remarks=[*chunk.remarks, *remarks, *joined])


def _header_score(mapping: FieldMapping, row: Row) -> tuple[int] | None:
    """Count the fields that the row names. A header names at least two."""
    named = len(mapping.record.choose((cell,) for cell in row if not cell.isdecimal()))
    return (named,) if named >= 2 else None


def _cells(rows: list[Row], faults: Faults, field: str, at: int) -> Column:
    """Return the column at position `at`, trimmed, with null markers such as NA made empty."""
    texts = list(map(itemgetter(at), rows))
    cells = pc.utf8_trim_whitespace(pa.array(texts, pa.string()))
    if field != "query":
        cells = pc.if_else(pc.is_in(cells, _NULLS), "", cells)
    if field.endswith("_id") and pc.any(pc.match_substring(cells, ".")).as_py():
        # A program that took the ids for numbers writes 123 as 123.0, and a spreadsheet rounds long ones.
        cells = pc.replace_substring_regex(cells, WHOLE_FLOAT, r"\1")
        for row in np.flatnonzero(pc.match_substring_regex(cells, ROUNDED)).tolist():
            cause = f"{field} is {shown(texts[row])}, {ROUNDED_CAUSE}"
            if field not in (*DETAIL_FIELDS, PREVIOUS_ID):  # a click is worth keeping without them
                faults.setdefault(row, Fault(Reason.BAD_ID, cause))
    return cells
