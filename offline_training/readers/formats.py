"""Open a log or a catalogue file, detect its format, and name the file in any error from reading it."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, cast

import pyarrow as pa

from offline_training.readers.bounded import BLOCK_BYTES, json_entries, line_blocks
from streams.errors import NextclickError

_NOT_UTF8 = "the text is not UTF-8; save it as UTF-8, plain or gzipped"
_JSON_DOCUMENT = re.compile(rb"\s*(\[\s*[]{]|\{\s*\n\s*\")")
# Not {""name"", which is JSON inside a quoted cell of a table.
_JSON_LINE = re.compile(rb'^\s*(\[\s*)?\{\s*(?!""\w)["}]', re.MULTILINE)
_BATCH_RECORDS = 1 << 16


class Format(Enum):
    PARQUET = auto()
    JSON_DOCUMENT = auto()  # an array, or indented objects
    JSON_LINES = auto()
    TABLE = auto()


class JsonBatch(NamedTuple):
    records: list[bytes]  # not yet parsed; `LONG_RECORD` stands in for a line that is too long
    numbers: list[int]  # of each record's line or entry, from 1
    unit: str  # "line" or "entry"


@contextmanager
def opened(path: Path) -> Iterator[BufferedReader]:
    """Open a plain or gzipped file, and skip its byte order mark.

    An error that the file's content causes inside the block becomes a NextclickError that names the file.
    """
    try:
        with path.open("rb") as raw:
            gzipped = raw.peek(2).startswith(b"\x1f\x8b")
            file = BufferedReader(gzip.GzipFile(fileobj=raw), 1 << 16) if gzipped else raw
            if file.peek(3).startswith(codecs.BOM_UTF8):
                file.read(3)
            yield cast(BufferedReader, file)
    except UnicodeDecodeError:
        raise NextclickError(f"{path}: {_NOT_UTF8}") from None
    except (EOFError, OSError, zlib.error, pa.ArrowException, RecursionError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's own, such as a lack of permission
            raise
        cause = " ".join(str(error).split())
        raise NextclickError(f"{path}: the file is damaged or cut short ({cause})") from None
    except NextclickError as error:
        raise NextclickError(f"{path}: {error}") from None


def detect_format(file: BufferedReader) -> Format:
    """Tell the format from the first bytes, without consuming them. The file's name plays no part."""
    start = file.peek(4096)[:4096]
    if start.startswith(b"PAR1"):
        return Format.PARQUET
    if start.startswith(b"PK\3\4"):
        raise NextclickError("a zip archive or a spreadsheet; unpack it, or save it as CSV")
    if start.count(b"\0") > len(start) // 4:
        raise NextclickError(_NOT_UTF8)
    if _JSON_DOCUMENT.match(start):
        return Format.JSON_DOCUMENT
    if _JSON_LINE.search(b"\n".join(start.strip().splitlines()[:5])):
        return Format.JSON_LINES
    return Format.TABLE


def json_batches(file: BufferedReader, file_format: Format) -> Iterator[JsonBatch]:
    """Split a file in either JSON format into batches of records, leaving out blank lines."""
    by_line, done = file_format is Format.JSON_LINES, 0
    for block in line_blocks(file) if by_line else _entry_blocks(file):
        for first in range(0, len(block), _BATCH_RECORDS):
            records = [record.strip() for record in block[first : first + _BATCH_RECORDS]]
            numbers = [number for number, record in enumerate(records, done + 1) if record]
            yield JsonBatch(list(filter(None, records)), numbers, "line" if by_line else "entry")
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
