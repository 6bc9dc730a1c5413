"""Finding the files of a log, and reading each by what it holds."""

import codecs
import glob
import gzip
import re
from collections.abc import Iterator, Sequence
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import BinaryIO, cast

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from offline_training.logs.chunks import CHUNK_ROWS, Chunk, Chunks, column_rows, object_chunk, require_columns
from offline_training.logs.tables import read_table
from streams.clicks.cells import Column
from streams.clicks.faults import Faults
from streams.clicks.mapping import FieldMapping
from streams.clicks.messages import parse
from streams.clicks.settings import CLICK_FIELDS
from streams.errors import NextclickError

_BLOCK_BYTES = 1 << 22
_NO_LOG = re.compile(r"^[._]|^readme|\.(md|crc)$", re.IGNORECASE)  # what else lies in a folder of logs
_JSON_LINE = re.compile(rb'^\s*(\[\s*)?\{\s*["}]', re.MULTILINE)


def files_of(paths: Sequence[str]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        matches = [path] if Path(path).exists() else sorted(glob.glob(path, recursive=True))  # noqa: PTH207
        if not (found := [file for match in matches for file in _walk(Path(match))]):
            raise NextclickError(f"{path}: no such file, or no log in it")
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        if not _NO_LOG.search(child.name):
            yield from _walk(child)


def read_file(path: Path, mapping: FieldMapping) -> Chunks:
    with path.open("rb") as raw:
        file = (
            BufferedReader(gzip.GzipFile(fileobj=raw), 1 << 16)
            if raw.peek(2).startswith(b"\x1f\x8b")
            else raw
        )
        start = file.peek(4096)[:4096].removeprefix(codecs.BOM_UTF8)
        if start.startswith(b"PAR1"):
            yield from _read_parquet(
                path if file is raw and raw.seekable() else BytesIO(file.read()), mapping
            )
        elif start.startswith(b"PK\3\4"):
            raise NextclickError("a zip archive or a spreadsheet; unpack it, or save it as CSV")
        elif _JSON_LINE.search(b"\n".join(start.strip().splitlines()[:5])):
            yield from _read_json(cast(BinaryIO, file), start.lstrip().startswith(b"["), mapping)
        elif start.strip():
            yield from read_table(cast(BinaryIO, file), mapping)


def _read_json(file: BinaryIO, is_array: bool, mapping: FieldMapping) -> Chunks:
    done = 0
    for records in _array_entries(file) if is_array else _lines(file):
        filled = [number for number, record in enumerate(records) if record.strip()]
        faults: Faults = {}
        objects = parse([records[number] for number in filled], faults)
        places = [done + number + 1 for number in filled]
        yield object_chunk(objects, faults, mapping, places, "entry" if is_array else "line")
        done += len(records)


def _lines(file: BinaryIO) -> Iterator[list[bytes]]:
    while block := file.read(_BLOCK_BYTES) + file.readline():
        yield block.removeprefix(codecs.BOM_UTF8).splitlines()


def _array_entries(file: BinaryIO) -> Iterator[list[bytes]]:
    entries = msgspec.json.decode(file.read().removeprefix(codecs.BOM_UTF8), type=list[msgspec.Raw])
    for first in range(0, len(entries), CHUNK_ROWS):
        yield list(map(bytes, entries[first : first + CHUNK_ROWS]))


def _flat(batch: pa.RecordBatch) -> pa.Table:
    table = pa.Table.from_batches([batch])
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _plain(column: pa.ChunkedArray) -> Column:
    array = column.chunk(0)
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _read_parquet(source: Path | BinaryIO, mapping: FieldMapping) -> Chunks:
    done = 0
    with pq.ParquetFile(source) as file:
        for batch in file.iter_batches(4 * CHUNK_ROWS):
            table, places = _flat(batch), range(done + 1, (done := done + len(batch)) + 1)
            found = mapping.columns(table.column_names)
            nested = {at for at, kind in enumerate(table.schema.types) if pa.types.is_nested(kind)}
            complete = "item_id" in found and found.keys() & {"user_id", "anonymous_id"}
            if nested & {*found.values()} or (nested and not complete):
                yield object_chunk(batch.to_pylist(maps_as_pydicts="lossy"), {}, mapping, places, "row")
                continue
            require_columns(found, table.column_names, mapping)
            columns = {
                field: _plain(table.column(at)) for field, at in found.items() if field in CLICK_FIELDS
            }
            fields = {field: {table.column_names[found[field]]} for field in columns}
            yield Chunk(column_rows(columns, len(batch), {}), places, fields, "row")
