"""Read an Avro container file's records as JSON.

fastavro decodes the records. The blocks are unpacked here, because its file reader decompresses a block of
any size.
"""

import bz2
import lzma
import zlib
from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import Any

import fastavro
import pyarrow as pa

from offline_training.readers.bounded import LONG_RECORD
from streams.errors import NextclickError
from streams.schemas.avro import AvroReader, CountedBytes
from streams.schemas.errors import RecordError, TooLargeError
from streams.schemas.values import MAX_VALUES, to_json

_MAX_BLOCK_BYTES = 64 << 20
_ENOUGH = _MAX_BLOCK_BYTES + 1
_SYNC_BYTES = 16
_LARGE_BLOCK = (
    f"a block is over the limit of {_MAX_BLOCK_BYTES:,} bytes; write it with a smaller sync interval"
)


def _snappy(data: bytes) -> bytes:
    """The data starts with its unpacked size as a varint, and ends with a checksum."""
    last = next((at for at, byte in enumerate(data[:5]) if byte < 0x80), 4)
    if (size := sum((byte & 0x7F) << 7 * at for at, byte in enumerate(data[: last + 1]))) > _MAX_BLOCK_BYTES:
        raise NextclickError(_LARGE_BLOCK)
    block: bytes = pa.decompress(data[:-4], size, "snappy", asbytes=True)
    if zlib.crc32(block) != int.from_bytes(data[-4:]):
        raise EOFError("a block's checksum is wrong")
    return block


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda data: zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, _ENOUGH),
    "snappy": _snappy,
    "zstandard": lambda data: pa.CompressedInputStream(pa.BufferReader(data), "zstd").read(_ENOUGH),
    "bzip2": lambda data: bz2.BZ2Decompressor().decompress(data, _ENOUGH),
    "xz": lambda data: lzma.LZMADecompressor().decompress(data, _ENOUGH),
}


def avro_records(file: BufferedReader) -> Iterator[bytes]:
    """Yield each record as JSON, or `LONG_RECORD` if that is too long."""
    number = 0
    try:
        file.read(4)  # the magic bytes
        metadata = _read(file, {"type": "map", "values": "bytes"})
        reader = AvroReader(metadata.get("avro.schema", b""))
        if not reader.takes_bytes:
            raise NextclickError("its records have no fields")
        for count, block in _blocks(file, metadata.get("avro.codec", b"null").decode(errors="replace")):
            stream = CountedBytes(block)
            for _ in range(count):
                stream.reads_left, number = MAX_VALUES, number + 1
                yield _json(reader.read(stream))
            if stream.tell() < len(block):
                raise EOFError(f"bytes are left over after record {number}")
    except RecordError as error:
        raise NextclickError(f"{f'record {number}' if number else 'its schema'}: {error}") from None
    except lzma.LZMAError as error:
        raise EOFError(error) from None


def _json(record: Any) -> bytes:
    try:
        return to_json(record)
    except TooLargeError:
        return LONG_RECORD


class _Limited:
    """A file that refuses a read of more than a block, before memory is taken for it."""

    def __init__(self, file: BufferedReader) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MAX_BLOCK_BYTES:
            raise NextclickError(_LARGE_BLOCK)
        return self._file.read(size)


def _read(file: BufferedReader, schema: Any) -> Any:
    limited: Any = _Limited(file)
    try:
        return fastavro.schemaless_reader(limited, schema)
    except (ValueError, IndexError, OverflowError, EOFError):
        raise EOFError("its header or a block is not whole") from None


def _blocks(file: BufferedReader, codec: str) -> Iterator[tuple[int, bytes]]:
    """Yield each block's number of records, and their bytes."""
    if codec not in _CODECS:
        raise NextclickError(
            f"the Avro codec {codec[:40]!r} is not supported; use one of {', '.join(_CODECS)}"
        )
    sync = file.read(_SYNC_BYTES)
    while file.peek(1):
        count, data = _read(file, "long"), _read(file, "bytes")
        if file.read(_SYNC_BYTES) != sync:
            raise EOFError("a block does not end with the sync marker")
        if len(block := _CODECS[codec](data)) > _MAX_BLOCK_BYTES:
            raise NextclickError(_LARGE_BLOCK)
        yield count, block
