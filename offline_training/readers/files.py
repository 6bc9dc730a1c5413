"""Finding the files of a log, and reading each by what it holds."""

import glob
import re
from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import Path

from offline_training.readers.bounded import (
    BLOCK_BYTES,
    LONG_LINE,
    TOO_LONG,
    json_entries,
    line_blocks,
    opened,
)
from offline_training.readers.chunks import CHUNK_ROWS, Chunks, object_chunk
from offline_training.readers.parquet import read_parquet
from offline_training.readers.tables import read_table
from streams.clicks.json_records import parse
from streams.clicks.mapping import FieldMapping
from streams.clicks.rejects import Faults
from streams.errors import NextclickError

NOT_UTF8 = "the text is not UTF-8; save it as UTF-8, plain or gzipped"

_NO_LOG = re.compile(r"^[._]|^readme|\.(md|crc)$", re.IGNORECASE)  # what else lies in a folder of logs
_JSON_LINE = re.compile(rb'^\s*(\[\s*)?\{\s*["}]', re.MULTILINE)
_JSON_DOCUMENT = re.compile(rb"\s*(\[\s*[]{]|\{\s*\n\s*\")")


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
    with opened(path) as file:
        start = file.peek(4096)[:4096]
        if start.startswith(b"PAR1"):
            yield from read_parquet(file, mapping)
        elif start.startswith(b"PK\3\4"):
            raise NextclickError("a zip archive or a spreadsheet; unpack it, or save it as CSV")
        elif start.count(b"\0") > len(start) // 4:
            raise NextclickError(NOT_UTF8)
        elif _JSON_DOCUMENT.match(start):
            yield from _read_json(_entry_blocks(file), "entry", mapping)
        elif _JSON_LINE.search(b"\n".join(start.strip().splitlines()[:5])):
            yield from _read_json(line_blocks(file), "line", mapping)
        else:
            yield from read_table(file, mapping)


def _read_json(blocks: Iterator[list[bytes]], unit: str, mapping: FieldMapping) -> Chunks:
    done = 0
    for block in blocks:
        for first in range(0, len(block), CHUNK_ROWS):
            records = [record.strip() for record in block[first : first + CHUNK_ROWS]]
            filled = list(filter(None, records))
            faults: Faults = {}
            objects = parse(filled, faults)
            faults |= {row: TOO_LONG for row in faults if filled[row] == LONG_LINE.strip()}
            places = [number for number, record in enumerate(records, done + 1) if record]
            yield object_chunk(objects, faults, mapping, places, unit)
            done += len(records)


def _entry_blocks(file: BufferedReader) -> Iterator[list[bytes]]:
    block: list[bytes] = []
    size = 0
    for entry in json_entries(file):
        block.append(entry)
        if (size := size + len(entry)) >= BLOCK_BYTES:
            yield block
            block, size = [], 0
    yield block
