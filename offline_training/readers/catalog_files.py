"""Read a catalogue from a delimited text, JSON or Parquet file."""

from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import Any

import msgspec

from offline_training.readers.bounded import LONG_RECORD, LONG_ROW, TOO_LONG
from offline_training.readers.formats import Format, detect_format, json_batches, opened
from offline_training.readers.parquet import parquet_batches
from offline_training.readers.tables import SEPARATORS, Row, TextTable
from streams.catalog_records import CatalogItem, fields_among, item_of
from streams.errors import NextclickError

_PARQUET_BATCH_ROWS = 1024

Records = Iterator[tuple[str, Any]]  # each record's place, such as "line 3", and a dict or unparsed JSON


def read_catalog(path: Path) -> list[CatalogItem]:
    """Return the file's items. One bad row refuses it all: a skipped sold-out item would still be shown."""
    with opened(path) as file:
        try:
            items = [_item(place, record) for place, record in _records(file)]
        except UnicodeDecodeError:
            raise
        except ValueError as error:  # a Parquet value that Python cannot hold
            raise NextclickError(str(error)) from None
        if not items:
            raise NextclickError("no items")
    return items


def _item(place: str, record: Any) -> CatalogItem:
    try:
        if record == LONG_RECORD:
            raise ValueError(TOO_LONG.cause)
        if isinstance(record, bytes):
            record = msgspec.json.decode(record)
        if not isinstance(record, dict):
            raise ValueError("an item is a JSON object")
        return item_of(record)
    except UnicodeDecodeError:
        raise  # `opened` says how to save the file
    except (ValueError, RecursionError) as error:
        raise NextclickError(f"{place}: {error}") from None


def _records(file: BufferedReader) -> Records:
    match file_format := detect_format(file):
        case Format.TABLE:
            yield from _table_records(file)
        case Format.PARQUET:
            rows = (row for batch in parquet_batches(file, _PARQUET_BATCH_ROWS) for row in batch.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
        case Format.JSON_DOCUMENT | Format.JSON_LINES:
            for records, numbers, unit in json_batches(file, file_format):
                yield from zip((f"{unit} {number}" for number in numbers), records, strict=True)


def _header_score(row: Row) -> tuple[int, int] | None:
    fields = fields_among(tuple(row))
    return (len(fields), len(row)) if "item_id" in fields else None


def _table_records(file: BufferedReader) -> Records:
    table = TextTable(file, SEPARATORS, strict_quotes=False)  # titles often hold quotes
    if not (layout := table.find_header(_header_score)) or not layout.header:
        raise NextclickError("no header names the items' column; call it item_id")
    for rows, lines, faults in table.batches(layout, min_cells=layout.width):
        for at, (row, line) in enumerate(zip(rows, lines, strict=True)):
            if fault := TOO_LONG if LONG_ROW[0] in "".join(row) else faults.get(at):
                raise NextclickError(f"line {line}: {fault.cause}")
            yield f"line {line}", dict(zip(layout.header, map(str.strip, row), strict=True))
