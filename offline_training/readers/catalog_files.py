"""A catalogue, from a CSV, JSON or Parquet file."""

import csv
import zlib
from collections.abc import Iterable, Iterator
from gzip import BadGzipFile
from io import BufferedReader
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from offline_training.readers.bounded import (
    LONG_LINE,
    LONG_ROW,
    MAX_COLUMNS,
    TOO_LONG,
    TableLines,
    json_entries,
    line_blocks,
    opened,
)
from offline_training.readers.parquet_batches import parquet_batches
from streams.catalog_records import CatalogItem, fields_among, item_of
from streams.errors import NextclickError

_MOST_TITLE_ROWS = 50

Records = Iterator[tuple[str, Any]]  # each with its place in the file


def _table(text: TableLines) -> Records:
    def rows(lines: Iterable[str], separator: str) -> Any:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    head = text.head(10 * _MOST_TITLE_ROWS)
    headers = [
        (len(fields), len(row), -number, separator)
        for separator in ",;\t|"
        for number, row in enumerate(islice(rows(head, separator), _MOST_TITLE_ROWS))
        if len(row) <= MAX_COLUMNS and "item_id" in (fields := fields_among(tuple(row)))
    ]
    if not headers:
        raise ValueError("no header names the items' column; call it item_id")
    *_, number, separator = max(headers)
    reader = rows(chain(head, text), separator)
    header = next(islice(reader, -number, None))
    for row in reader:
        text.row_start = text.bytes_read
        if LONG_ROW[0] in "".join(row):
            raise ValueError(f"line {reader.line_num}: {TOO_LONG.cause}")
        if any(row[len(header) :]) or 0 < sum(map(bool, row)) <= len(row) < len(header):
            raise ValueError(f"line {reader.line_num} has {len(row)} columns, and the header {len(header)}")
        if "".join(row).strip() and row != header:
            yield f"line {reader.line_num}", dict(zip(header, map(str.strip, row), strict=False))


def _records(file: BufferedReader) -> Records:
    start = file.peek(4096).lstrip()
    if start.startswith(b"PAR1"):
        rows = (row for batch in parquet_batches(file, 1024) for row in batch.to_pylist())
        yield from ((f"row {n}", record) for n, record in enumerate(rows, 1))
    elif start.startswith(b"["):
        yield from ((f"entry {n}", entry) for n, entry in enumerate(json_entries(file), 1))
    elif start.startswith(b"{"):
        lines = chain.from_iterable(line_blocks(file))
        yield from ((f"line {n}", line) for n, line in enumerate(lines, 1) if line.strip())
    else:
        yield from _table(TableLines(file))


def read_catalog(path: Path) -> list[CatalogItem]:
    """Refuse the whole file for one bad row: a sold-out item that was skipped would go on being shown."""
    items, where = [], ""
    try:
        with opened(path) as file:
            for place, found in _records(file):
                where = f"{place}: "
                if found == LONG_LINE:
                    raise ValueError(TOO_LONG.cause)
                record = msgspec.json.decode(found) if isinstance(found, bytes) else found
                if not isinstance(record, dict):
                    raise ValueError("an item is a JSON object")
                items.append(item_of(record))
                where = ""
    except UnicodeDecodeError:
        raise NextclickError(f"{path}: the text is not UTF-8; save it as UTF-8") from None
    except (EOFError, BadGzipFile, zlib.error) as error:
        raise NextclickError(f"{path}: the file is damaged or cut short ({error})") from None
    except (NextclickError, ValueError, csv.Error, RecursionError, pa.ArrowException) as error:
        raise NextclickError(f"{path}: {where}{error}") from None
    if not items:
        raise NextclickError(f"{path}: no items")
    return items
