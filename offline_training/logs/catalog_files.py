"""A catalogue, from a CSV, JSON or Parquet file."""

import codecs
import csv
import gzip
from collections.abc import Iterator
from io import BytesIO, StringIO
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from streams.catalog_records import CatalogItem, fields_among, item_of
from streams.errors import NextclickError

_MOST_TITLE_ROWS = 50

Records = Iterator[tuple[str, Any]]  # each with its place in the file


def _table(text: str) -> Records:
    def rows(separator: str) -> Any:
        return csv.reader(StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)

    headers = [
        (len(fields), len(row), -number, separator)
        for separator in ",;\t|"
        for number, row in enumerate(islice(rows(separator), _MOST_TITLE_ROWS))
        if "item_id" in (fields := fields_among(tuple(row)))
    ]
    if not headers:
        raise ValueError("no header names the items' column; call it item_id")
    *_, number, separator = max(headers)
    reader = rows(separator)
    header = next(islice(reader, -number, None))
    for row in reader:
        if any(row[len(header) :]) or 0 < sum(map(bool, row)) <= len(row) < len(header):
            raise ValueError(f"line {reader.line_num} has {len(row)} columns, and the header {len(header)}")
        if "".join(row).strip() and row != header:
            yield f"line {reader.line_num}", dict(zip(header, map(str.strip, row), strict=False))


def _records(data: bytes) -> Records:
    start = data[:4096].lstrip()
    if start.startswith(b"PAR1"):
        rows = (
            row for batch in pq.ParquetFile(BytesIO(data)).iter_batches(1024) for row in batch.to_pylist()
        )
        yield from ((f"row {n}", record) for n, record in enumerate(rows, 1))
    elif start.startswith(b"["):
        yield from ((f"entry {n}", record) for n, record in enumerate(msgspec.json.decode(data), 1))
    elif start.startswith(b"{"):
        yield from ((f"line {n}", line) for n, line in enumerate(data.splitlines(), 1) if line.strip())
    else:
        yield from _table(data.decode())


def read_catalog(path: Path) -> list[CatalogItem]:
    """Refuse the whole file for one bad row: a sold-out item that was skipped would go on being shown."""
    items, where = [], ""
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for place, found in _records(data.removeprefix(codecs.BOM_UTF8)):
            where = f"{place}: "
            record = msgspec.json.decode(found) if isinstance(found, bytes) else found
            if not isinstance(record, dict):
                raise ValueError("an item is a JSON object")
            items.append(item_of(record, fields_among(tuple(record))))
            where = ""
    except UnicodeDecodeError:
        raise NextclickError(f"{path}: the text is not UTF-8; save it as UTF-8") from None
    except (ValueError, csv.Error, EOFError, RecursionError, pa.ArrowException) as error:
        raise NextclickError(f"{path}: {where}{error}") from None
    if not items:
        raise NextclickError(f"{path}: no items")
    return items
