"""Find the files of a log, and read each with the reader for its format."""

import glob
import re
from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import Path

from offline_training.readers.bounded import LONG_RECORD, TOO_LONG
from offline_training.readers.chunks import Chunks, object_chunk
from offline_training.readers.formats import Format, JsonBatch, detect_format, json_batches
from offline_training.readers.log_parquet import read_parquet
from offline_training.readers.log_tables import read_table
from streams.clicks.json_records import parse
from streams.clicks.mapping import FieldMapping
from streams.clicks.rejects import Faults
from streams.errors import NextclickError

_NOT_A_LOG = re.compile(r"^[._]|^readme|\.(md|crc)$", re.IGNORECASE)  # names to skip in a folder


def files_of(paths: Sequence[str]) -> list[Path]:
    """Expand folders and globs, and return each file once."""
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
        if not _NOT_A_LOG.search(child.name):
            yield from _walk(child)


def read_chunks(file: BufferedReader, mapping: FieldMapping) -> Chunks:
    match file_format := detect_format(file):
        case Format.TABLE if file.peek(64).lstrip().startswith((b"<?xml", b"<!DOCTYPE", b"<html")):
            raise NextclickError("XML or HTML, which is not supported as a log; save the data as CSV")
        case Format.TABLE:
            return read_table(file, mapping)
        case Format.PARQUET:
            return read_parquet(file, mapping)
        case Format.JSON_DOCUMENT | Format.JSON_LINES | Format.AVRO:
            return _read_json(json_batches(file, file_format), mapping)


def _read_json(batches: Iterator[JsonBatch], mapping: FieldMapping) -> Chunks:
    for records, numbers, unit in batches:
        faults: Faults = {}
        objects = parse(records, faults)
        faults |= {row: TOO_LONG for row in faults if records[row] == LONG_RECORD}
        yield object_chunk(objects, faults, mapping, numbers, unit)
