"""Split a file into lines or JSON entries in bounded memory, however long one of them is."""

import csv
import json
import re
from collections.abc import Iterator
from io import BufferedReader
from itertools import chain

from streams.clicks.json_records import MAX_RECORD_BYTES
from streams.clicks.rejects import Fault, Reason
from streams.errors import NextclickError

BLOCK_BYTES = 4 * MAX_RECORD_BYTES
LONG_LINE = "\uffff\n".encode()  # stands in for a line that is too long; U+FFFF is not a character
TOO_LONG = Fault(Reason.TOO_LARGE, f"the line is longer than the limit of {MAX_RECORD_BYTES:,} bytes")

_LONG_TEXT = LONG_LINE.decode()
LONG_RECORD, LONG_ROW = LONG_LINE.strip(), [_LONG_TEXT.strip()]  # the same line as JSON and as a table's row
_BETWEEN_ENTRIES = re.compile(r"[ \t\r\n,]*")
_scan_value = json.JSONDecoder(parse_int=len, parse_float=len, strict=False).raw_decode


def line_blocks(file: BufferedReader, block_bytes: int = BLOCK_BYTES) -> Iterator[list[bytes]]:
    """Yield the lines with their ends, a block at a time, and `LONG_LINE` for each that is too long."""
    rest, skipping = b"", False
    while block := file.read(block_bytes):
        if block.endswith(b"\r") and file.peek(1).startswith(b"\n"):
            block += file.read(1)
        lines = (rest + block).splitlines(keepends=True)
        rest = b"" if block.endswith((b"\n", b"\r")) else lines.pop()
        if skipping and not lines:
            rest = b""
            continue
        lines = lines[1:] if skipping else lines
        if skipping := len(rest) > MAX_RECORD_BYTES:
            lines, rest = [*lines, LONG_LINE], b""
        if max(map(len, lines), default=0) > MAX_RECORD_BYTES:
            lines = [LONG_LINE if len(line.rstrip(b"\r\n")) > MAX_RECORD_BYTES else line for line in lines]
        yield lines
    if rest:
        yield [rest]


class TableLines:
    """A file's lines as text, for `csv.reader`.

    An open quote can join any number of lines into one row. To bound a row's size, the caller sets
    `row_start` to `bytes_read` before each row.
    """

    def __init__(self, file: BufferedReader) -> None:
        csv.field_size_limit(MAX_RECORD_BYTES)
        self.bytes_read = self.row_start = 0
        self._lines = map(bytes.decode, chain.from_iterable(self._blocks(file)))

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def head(self, max_lines: int) -> list[str]:
        """Consume and return the first lines: `max_lines` of them, or fewer once they reach 1 MiB."""
        head: list[str] = []
        size = 0
        while len(head) < max_lines and size < MAX_RECORD_BYTES and (line := next(self._lines, "")):
            if line == _LONG_TEXT and not any(map(str.strip, head)):
                raise NextclickError(f"line {len(head) + 1}: {TOO_LONG.cause}; write one record a line")
            head.append(line)
            size += len(line.encode())
        return head

    def _blocks(self, file: BufferedReader) -> Iterator[list[bytes]]:
        for lines in line_blocks(file, MAX_RECORD_BYTES):
            if self.bytes_read - self.row_start > BLOCK_BYTES:
                raise csv.Error("a quoted cell takes in later rows; close it")
            self.bytes_read += sum(map(len, lines))
            yield lines


def json_entries(file: BufferedReader) -> Iterator[bytes]:
    """Yield the entries of JSON arrays, or a series of indented objects, as unparsed bytes."""
    text, at, more, in_array, number = "", 0, True, False, 1
    while more or at < len(text):
        if more and len(text) - at <= MAX_RECORD_BYTES:
            more = bool(block := file.read(BLOCK_BYTES))
            text, at = text[at:] + block.decode("latin-1"), 0  # one character for each byte
        elif (gap := _BETWEEN_ENTRIES.match(text, at)) and gap.end() > at:
            at = gap.end()
        elif text[at] == ("]" if in_array else "["):
            in_array, at = not in_array, at + 1
        else:
            try:
                end = _scan_value(text, at)[1]
            except json.JSONDecodeError as error:
                if len(text) - at <= MAX_RECORD_BYTES:
                    raise EOFError(f"entry {number}: {error.msg.removesuffix(' at')}") from None
                raise NextclickError(
                    f"entry {number} is not JSON, or is larger than the limit of {MAX_RECORD_BYTES:,} bytes; "
                    "write one record a line"
                ) from None
            yield text[at:end].encode("latin-1")
            at, number = end, number + 1
    if in_array:
        raise EOFError("the array is not closed")
