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

from offline_training.logs.chunks import CHUNK_ROWS, Chunks, object_chunk
from offline_training.logs.parquet import read_parquet
from offline_training.logs.tables import read_table
from streams.clicks.faults import Faults
from streams.clicks.mapping import FieldMapping
from streams.clicks.messages import parse
from streams.errors import NextclickError

NOT_UTF8 = "the text is not UTF-8; save it as UTF-8, plain or gzipped"

_BLOCK_BYTES = 1 << 22
_NO_LOG = re.compile(r"^[._]|^readme|\.(md|crc)$", re.IGNORECASE)  # what else lies in a folder of logs
_JSON_LINE = re.compile(rb'^\s*(\[\s*)?\{\s*["}]', re.MULTILINE)
_JSON_DOCUMENT = re.compile(rb"\s*(\[\s*[]{]|\{\s*\n\s*\")")
_DOCUMENTS, _ARRAY = msgspec.json.Decoder(msgspec.Raw), msgspec.json.Decoder(list[msgspec.Raw])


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
            yield from read_parquet(path if file is raw and raw.seekable() else BytesIO(file.read()), mapping)
        elif start.startswith(b"PK\3\4"):
            raise NextclickError("a zip archive or a spreadsheet; unpack it, or save it as CSV")
        elif start.count(b"\0") > len(start) // 4:
            raise NextclickError(NOT_UTF8)
        elif _JSON_DOCUMENT.match(start):
            yield from _read_json(cast(BinaryIO, file), False, mapping)
        elif _JSON_LINE.search(b"\n".join(start.strip().splitlines()[:5])):
            yield from _read_json(cast(BinaryIO, file), True, mapping)
        else:
            yield from read_table(cast(BinaryIO, file), mapping)


def _read_json(file: BinaryIO, by_line: bool, mapping: FieldMapping) -> Chunks:
    done = 0
    for records in _lines(file) if by_line else _entries(file):
        filled = [number for number, record in enumerate(records) if record.strip()]
        faults: Faults = {}
        objects = parse([records[number] for number in filled], faults)
        places = [done + number + 1 for number in filled]
        yield object_chunk(objects, faults, mapping, places, "line" if by_line else "entry")
        done += len(records)


def _lines(file: BinaryIO) -> Iterator[list[bytes]]:
    while block := file.read(_BLOCK_BYTES) + file.readline():
        yield block.removeprefix(codecs.BOM_UTF8).splitlines()


def _entries(file: BinaryIO) -> Iterator[list[bytes]]:
    """Read JSON that is not one record a line: arrays, or indented objects."""
    entries: list[bytes] = []
    for document in map(bytes, _DOCUMENTS.decode_lines(file.read().removeprefix(codecs.BOM_UTF8))):
        entries += map(bytes, _ARRAY.decode(document)) if document.startswith(b"[") else [document]
    for first in range(0, len(entries), CHUNK_ROWS):
        yield entries[first : first + CHUNK_ROWS]
