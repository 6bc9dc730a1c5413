"""Small compressed files that stand for a great deal are read, or refused, in bounded memory."""

import gzip
import json
import tracemalloc
from contextlib import contextmanager
from io import BufferedReader, BytesIO
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies

from offline_training.readers import bounded, formats, parquet
from offline_training.readers.catalog_files import read_catalog
from streams.errors import NextclickError

MIB = 1 << 20
CLICK, ROW = b'{"user_id": "u", "item_id": "a", "ts": 1}', b"u,a,1"
HEADER = b"user_id,item_id,ts\n"


def packed(start, filler, end=b"", mebibytes=100):
    return (
        gzip.compress(start) + gzip.compress(filler * (MIB // len(filler))) * mebibytes + gzip.compress(end)
    )


@contextmanager
def within_memory(mebibytes=64):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < mebibytes * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("start", "filler", "end"),
    [(CLICK + b"\n\n", b"x", b"\r\n" + CLICK), (HEADER + ROW + b"\n", b",", b"\r" + ROW)],
    ids=["json", "table"],
)
def test_a_long_line_of_a_log_is_rejected_and_the_rest_is_read(read, start, filler, end):
    with within_memory():
        clicks, (line,) = read(packed(start, filler, end))
    assert len(clicks) == 2
    assert "1 rejected as too_large (line 3): the line is longer than the limit of 1,048,576 bytes" in line


REFUSED = {
    "one line": (b"", b"a,", "line 1: the line is longer than the limit"),
    "one JSON line": (b'{"item_id": "', b"x", "line 1.*the line is longer than the limit"),
    "one entry": (b'[{"item_id": "', b"x", "entry 1 is not JSON, or is larger than the limit"),
    "one row of many lines": (HEADER + b'"', b"x" * 1020 + b'\n","', "takes in later rows"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_one_huge_record_refuses_a_log_and_a_catalogue(read, form):
    start, filler, cause = REFUSED[form]
    with within_memory():
        with pytest.raises(NextclickError, match=f"^log: .*{cause}"):
            read(packed(start, filler))
        with pytest.raises(NextclickError, match=f"^log: .*{cause}"):
            read_catalog(Path("log"))


def test_a_long_line_refuses_a_catalogue(tmp_path):
    (tmp_path / "items").write_bytes(packed(b"item_id\na\n", b"x", b"\nb\n"))
    with within_memory(), pytest.raises(NextclickError, match="line 3: the line is longer"):
        read_catalog(tmp_path / "items")


@pytest.mark.parametrize(
    ("start", "record", "end"),
    [
        (b"user_id,item_id,ts,note\n", ROW + b"," + b"x" * 100_000 + b"\n", b""),
        (b"[", CLICK[:-1] + b', "note": "' + b"x" * 100_000 + b'"},', CLICK + b"]"),
    ],
    ids=["table", "array"],
)
def test_many_large_records_are_read_a_few_at_a_time(read, start, record, end):
    with within_memory():
        clicks, report = read(packed(start, record, end))
    assert (len(clicks), report) == (1000 + bool(end), [])


def test_a_table_with_too_many_columns_is_refused(read):
    with pytest.raises(NextclickError, match="16,384 columns"):
        read(HEADER.strip() + b"," * 20_000 + b"\n")


@settings(deadline=None)
@given(strategies.lists(strategies.sampled_from([b"a", b"bcd", b"\n", b"\r"])), strategies.integers(1, 12))
def test_lines_do_not_depend_on_where_blocks_end(parts, block_bytes):
    text = b"".join(parts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bounded, "MAX_RECORD_BYTES", 4)
        blocks = list(bounded.line_blocks(BufferedReader(BytesIO(text)), block_bytes))
    expected = [bounded.LONG_LINE if len(line.strip()) > 4 else line for line in text.splitlines(True)]
    assert [line for block in blocks for line in block] == expected


@pytest.mark.parametrize("block_bytes", [1, 7, 50, 1000])
def test_entries_do_not_depend_on_where_blocks_end(monkeypatch, block_bytes):
    monkeypatch.setattr(bounded, "MAX_RECORD_BYTES", 40)
    monkeypatch.setattr(bounded, "BLOCK_BYTES", block_bytes)
    entries = [{"a": 'ë"], {'}, 12345, [1, {"b": []}], "…"] * 9
    text = json.dumps(entries, ensure_ascii=False) + ' [] {"c": 1}\n'
    found = bounded.json_entries(BufferedReader(BytesIO(text.encode())))
    assert list(map(json.loads, found)) == [*entries, {"c": 1}]


def write_notes(notes, **options):
    table = pa.table({"user_id": ["u"] * len(notes), "item_id": ["a"] * len(notes), "note": notes})
    pq.write_table(table, "log", compression="zstd", store_schema=False, **options)
    return Path("log").read_bytes()


def repeated(text, rows):
    """A column whose first row is null, and whose others all point to one value."""
    return pa.DictionaryArray.from_arrays([None] + [0] * (rows - 1), [text])


@pytest.mark.parametrize(
    ("notes", "cause"),
    [
        (lambda: pa.array(["x" * 70 * MIB] + [""] * 999), "note expands from"),
        (lambda: repeated("x" * 2 * MIB, 50), "note makes rows of up to"),
        (lambda: pa.ListArray.from_arrays([0, 0, 50], repeated("x" * MIB, 50)), "note.* makes rows of up to"),
    ],
    ids=["one huge cell", "a large cell repeated", "repeated in a list"],
)
def test_parquet_that_expands_too_far_is_refused(read, notes, cause):
    with pytest.raises(NextclickError, match=cause):
        read(write_notes(notes()))
    with pytest.raises(NextclickError, match=cause):
        read_catalog(Path("log"))


def test_parquet_with_large_rows_is_read_a_few_at_a_time(read):
    assert len(read(gzip.compress(write_notes(repeated("x" * 100_000, 1000))))[0]) == 1000
    with formats.opened(Path("log")) as file:
        assert max(batch.nbytes for batch in parquet.parquet_batches(file, 10_000)) < 64 * MIB
