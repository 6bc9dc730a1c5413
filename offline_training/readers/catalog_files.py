"""Read a catalogue from a delimited text, JSON, XML or Parquet file."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any

import msgspec

from offline_training.readers.bounded import LONG_RECORD, LONG_ROW, TOO_LONG
from offline_training.readers.catalog_rows import Row, items_of, row_of
from offline_training.readers.formats import Format, detect_format, json_batches, opened
from offline_training.readers.parquet import parquet_batches
from offline_training.readers.tables import SEPARATORS, TextTable
from offline_training.readers.xml_feeds import is_xml, xml_entries
from streams.catalog.attributes import type_columns
from streams.catalog.reader import CatalogReader
from streams.catalog.shops import SKU
from streams.catalog_records import CatalogItem
from streams.clicks.envelopes import unwrap
from streams.clicks.json_records import without_lone_surrogates
from streams.clicks.rejects import shown
from streams.clicks.table_ids import ROUNDED, ROUNDED_CAUSE, WHOLE_FLOAT
from streams.errors import NextclickError

log = logging.getLogger("nextclick")

_PARQUET_BATCH_ROWS = 1024
_NAME_THE_ID = "name the ids' column with --field item_id=COLUMN or the setting catalog_field"

Records = Iterator[tuple[str, Any]]  # each record's place, such as "line 3", and a dict or unparsed JSON


def read_catalog(path: Path, reader: CatalogReader | None = None) -> list[CatalogItem]:
    """Return the file's items. One bad row refuses it all: a skipped sold-out item would still be shown.

    A file that is refused is read once more with the clicks' name for the id, if they have one.
    """
    reader = reader or CatalogReader()
    try:
        return _read(path, reader)
    except NextclickError as error:
        if not reader.click_item or "item_id" in reader.given:
            raise
        try:
            return _read(path, CatalogReader(reader.given | {"item_id": reader.click_item}))
        except NextclickError:
            raise error from None


def _read(path: Path, reader: CatalogReader) -> list[CatalogItem]:
    with opened(path) as file:
        file_format = None if is_xml(file) else detect_format(file)
        try:
            items = items_of(list(_rows(path, _records(file, file_format, reader), reader)))
        except UnicodeDecodeError:
            raise
        except ValueError as error:  # such as a Parquet value that Python cannot hold
            raise NextclickError(str(error)) from None
        if not items:
            raise NextclickError("no items")
    if file_format in (None, Format.TABLE):
        type_columns(items)
    return items


def _rows(path: Path, records: Records, reader: CatalogReader) -> Iterator[Row]:
    unread, unmatched = None, {field: name for field, name in reader.given.items() if name}
    for place, entry in records:
        try:
            for own in _objects(entry, reader):
                row, deleted = unwrap(own)
                record = reader.record(row)
                unread = unread or record.unread_availability()
                unmatched = {field: name for field, name in unmatched.items() if record.cell(name) is None}
                found = row_of(record)
                yield found._replace(item=CatalogItem(found.item.item_id, False)) if deleted else found
        except UnicodeDecodeError:
            raise  # `opened` says how to save the file
        except (ValueError, RecursionError) as error:
            hint = f"; fill it in, or {_NAME_THE_ID}" if str(error) == "item_id is missing" else ""
            raise NextclickError(f"{place}: {error}{hint}") from None
    for field, name in unmatched.items():
        raise NextclickError(f"no column or key {shown(name)}, which is given for {field}")
    if unread:
        log.warning(
            "%s: %s is not read as the availability, so its items count as on sale; if it is true or above "
            "0 for those that are, give --catalog-field available=%s",
            *(path, shown(unread), unread),
        )


def _objects(entry: Any, reader: CatalogReader) -> list[dict[str, Any]]:
    """Return the entry, or the list of items that it wraps, as in {"products": […]}."""
    if entry == LONG_RECORD:
        raise ValueError(TOO_LONG.cause)
    if not isinstance(entry, bytes):
        return [entry]
    if not isinstance(entry := msgspec.json.decode(without_lone_surrogates(entry)), dict):
        raise ValueError("an item is a JSON object")
    lists = [v for v in entry.values() if isinstance(v, list) and v and all(type(own) is dict for own in v)]
    return lists[0] if len(lists) == 1 and "item_id" not in reader.record(entry).fields else [entry]


def _records(file: BufferedReader, file_format: Format | None, reader: CatalogReader) -> Records:
    match file_format:
        case None:
            yield from ((f"entry {number}", entry) for number, entry in enumerate(xml_entries(file), 1))
        case Format.TABLE:
            yield from _table_records(file, reader)
        case Format.PARQUET:
            rows = (row for batch in parquet_batches(file, _PARQUET_BATCH_ROWS) for row in batch.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
        case _:
            for records, numbers, unit in json_batches(file, file_format):
                yield from zip((f"{unit} {number}" for number in numbers), records, strict=True)


def _fields_in(reader: CatalogReader, header: list[str]) -> dict[str, list[tuple[str, ...]]]:
    return reader.layout(tuple((name,) for name in header)).fields


def _header_score(reader: CatalogReader, row: list[str]) -> tuple[int, int] | None:
    fields = _fields_in(reader, row)
    return (len(fields), len(row)) if "item_id" in fields else None


def _table_records(file: BufferedReader, reader: CatalogReader) -> Records:
    table = TextTable(file, SEPARATORS, strict_quotes=False)  # titles often hold quotes
    if not (layout := table.find_header(partial(_header_score, reader))) or not layout.header:
        raise NextclickError(f"no header names the items' column; call it item_id, or {_NAME_THE_ID}")
    fields = _fields_in(reader, layout.header)
    id_columns = {field: fields[field][0][0] for field in (SKU, "group_id", "item_id") if field in fields}
    for rows, lines, faults in table.batches(layout, min_cells=layout.width):
        for at, (row, line) in enumerate(zip(rows, lines, strict=True)):
            text = layout.separator.join(row)
            if fault := TOO_LONG if LONG_ROW[0] in text else faults.get(at):
                raise NextclickError(f"line {line}: {fault.cause}")
            if "\n" in text and _are_rows(text, layout.separator, layout.width):
                raise NextclickError(f"line {line} opens a quote that takes in later rows; close it")
            cells = dict(zip(layout.header, map(str.strip, row), strict=True))
            for field, name in id_columns.items():
                if "." in (cell := cells[name]):
                    if field != SKU and re.match(ROUNDED, cell):
                        raise NextclickError(f"line {line}: {field} is {shown(cell)}, {ROUNDED_CAUSE}")
                    cells[name] = re.sub(WHOLE_FLOAT, r"\1", cell)
            yield f"line {line}", cells


def _are_rows(text: str, separator: str, width: int) -> bool:
    """Return whether each line of one row is as wide as the table, so that a stray quote has joined them."""
    is_telling = width > 2 or separator == "\t"  # prose may well have one comma a line
    return is_telling and all(line.count(separator) == width - 1 for line in text.splitlines() if line)
