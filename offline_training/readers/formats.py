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
_CONVERT = "which is not supported; save the data as CSV, JSON Lines, Parquet or Avro"
_UNPACK = "which is not supported; unpack it, or use gzip"
_UNSUPPORTED = {  # by how a file starts
    rb"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": f"an Excel 97 workbook, {_CONVERT}",
    rb"ORC[\x00-\x08\x0a-\x1f]": f"an ORC file, {_CONVERT}",
    rb"ARROW1\x00|FEA1|\xff\xff\xff\xff": f"an Arrow or Feather file, {_CONVERT}",
    rb"SQLite format 3\x00": f"an SQLite database, {_CONVERT}",
    rb".{8}DUCK.\x00": f"a DuckDB database, {_CONVERT}",
    rb"\x89HDF": f"an HDF5 file, {_CONVERT}",
    rb"\x93NUMPY": f"a NumPy file, {_CONVERT}",
    rb"\x80[\x02-\x05]": f"a Python pickle, {_CONVERT}",
    rb"%PDF-": f"a PDF document, {_CONVERT}",
    rb"\x28\xb5\x2f\xfd": f"compressed with zstd, {_UNPACK}",
    rb"BZh[1-9]1AY&SY": f"compressed with bzip2, {_UNPACK}",
    rb"\xfd7zXZ": f"compressed with xz, {_UNPACK}",
    rb"\x04\x22\x4d\x18": f"compressed with LZ4, {_UNPACK}",
    rb"\xff\x06\x00\x00sNaPpY": f"compressed with Snappy, {_UNPACK}",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive; unpack it",
    rb".{257}ustar[\x00 ]": "a tar archive; unpack it",
}


class Format(Enum):
    PARQUET = auto()
    AVRO = auto()
    JSON_DOCUMENT = auto()  # an array, or indented objects
    JSON_LINES = auto()
    TABLE = auto()


class JsonBatch(NamedTuple):
    records: list[bytes]  # not yet parsed; `LONG_RECORD` stands in for a line that is too long
    numbers: list[int]  # of each record's line or entry, from 1
    unit: str  # "line", "entry" or "record"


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
    if start.startswith(b"Obj\1"):
        return Format.AVRO
    for signature, cause in _UNSUPPORTED.items():
        if re.match(signature, start, re.DOTALL):
            raise NextclickError(cause)
    if start.count(b"\0") > len(start) // 4:
        raise NextclickError(_NOT_UTF8)
    if _JSON_DOCUMENT.match(start):
        return Format.JSON_DOCUMENT
    if _JSON_LINE.search(b"\n".join(start.strip().splitlines()[:5])):
        return Format.JSON_LINES
    return Format.TABLE


def json_batches(file: BufferedReader, file_format: Format) -> Iterator[JsonBatch]:
    """Split a file of JSON or Avro into batches of JSON records, leaving out blank lines."""
    if file_format is Format.AVRO:
        from offline_training.readers.avro import avro_records

        blocks, unit = _in_blocks(avro_records(file)), "record"
    elif file_format is Format.JSON_LINES:
        blocks, unit = line_blocks(file), "line"
    else:
        blocks, unit = _in_blocks(json_entries(file)), "entry"
    done = 0
    for block in blocks:
        for first in range(0, len(block), _BATCH_RECORDS):
            records = [record.strip() for record in block[first : first + _BATCH_RECORDS]]
            numbers = [number for number, record in enumerate(records, done + 1) if record]
            yield JsonBatch(list(filter(None, records)), numbers, unit)
            done += len(records)


def _in_blocks(entries: Iterator[bytes]) -> Iterator[list[bytes]]:
    block: list[bytes] = []
    size = 0
    for entry in entries:
        block.append(entry)
        if (size := size + len(entry)) >= BLOCK_BYTES:
            yield block
            block, size = [], 0
    yield block
