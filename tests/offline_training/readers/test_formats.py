import bz2
import gzip
import io
import lzma
import pickle
from datetime import UTC, datetime

import fastavro
import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from fastavro.write import schemaless_writer

from offline_training.readers import read_log
from streams.clicks.settings import ClickSettings
from streams.errors import NextclickError
from tests.support.registry import record_of

TIME = {"type": "long", "logicalType": "timestamp-millis"}
CLICK = record_of("Click", user_id="string", item_id=["null", "long"], ts=TIME, note="string")
CLICKS = [
    {"user_id": f"u{n % 7}", "item_id": n, "ts": datetime.fromtimestamp(1772618400 + n, UTC), "note": ""}
    for n in range(300)
]
TABLE = pa.table(
    {"user": ["a", "a", "b"], "item": ["x", "y", "z"], "ts": [1772618400, 1772618401, 1772618402]}
)


def avro(records, codec="null", **options):
    fastavro.writer(file := io.BytesIO(), CLICK, records, codec, **{"sync_interval": 500} | options)
    return file.getvalue()


def written(write):
    write(TABLE, file := pa.BufferOutputStream())
    return file.getvalue().to_pybytes()


@pytest.fixture
def log_of(tmp_path):
    def read(content):
        (tmp_path / "log").write_bytes(content)
        return read_log([str(tmp_path / "log")], ClickSettings())

    return read


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "bzip2", "xz"])
def test_an_avro_file(codec, log_of):
    events = log_of(avro(CLICKS, codec)).events.select(["user_id", "item_id", "timestamp"])
    assert [tuple(row.values()) for row in events.to_pylist()] == [
        (f"u{n % 7}", str(n), 1772618400000 + 1000 * n) for n in range(300)
    ]


def test_an_avro_file_in_zstandard(log_of):
    file = io.BytesIO()  # by hand, since fastavro needs another package to write it
    file.write(avro([], sync_marker=b"s" * 16).replace(b"codec\x08null", b"codec\x12zstandard"))
    schemaless_writer(record := io.BytesIO(), CLICK, CLICKS[5])
    schemaless_writer(file, "long", 1)
    schemaless_writer(file, "bytes", pa.compress(record.getvalue(), "zstd", asbytes=True))
    assert log_of(file.getvalue() + b"s" * 16).events["item_id"].to_pylist() == ["5"]


def test_bad_avro_records_are_counted_by_number(log_of):
    log = log_of(avro([CLICKS[0], CLICKS[1] | {"note": "x" * 2**20}, CLICKS[2] | {"user_id": ""}]))
    assert len(log.events) == 1
    assert "too_large (record 2)" in "".join(log.report())
    assert "no_user (record 3)" in "".join(log.report())


@pytest.mark.parametrize("size", [4, 30, -100, -1])
def test_a_cut_avro_file_is_refused(size, log_of):
    with pytest.raises(NextclickError, match="damaged or cut short"):
        log_of(avro(CLICKS, "deflate")[:size])


@pytest.mark.parametrize("codec", ["deflate", "snappy"])
def test_an_avro_block_that_unpacks_to_too_much_is_refused(codec, log_of):
    with pytest.raises(NextclickError, match="a block is over the limit"):
        log_of(avro([CLICKS[0] | {"note": "x" * 2**26}], codec))


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (written(pyarrow.orc.write_table), "ORC"),
        (written(pyarrow.feather.write_feather), "Feather"),
        (pickle.dumps([1]), "pickle"),
        (bz2.compress(b"a,b"), "bzip2"),
        (lzma.compress(b"a,b"), "xz"),
        (pa.compress(b"a,b", "zstd", asbytes=True), "zstd"),
        (gzip.compress(b"SQLite format 3\0"), "SQLite"),
        (b'<?xml version="1.0"?><clicks/>', "XML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_format_is_named(content, name, log_of):
    with pytest.raises(NextclickError, match=f"{name}.*not supported"):
        log_of(content)


def test_hive_partitions_are_columns(tmp_path):
    table = TABLE.append_column("event_type", pa.array(["purchase", "my/own type", None]))
    pq.write_to_dataset(table, tmp_path, partition_cols=["event_type", "user"])
    events = read_log([str(tmp_path)], ClickSettings()).events
    assert events["event_type"].to_pylist() == ["purchase", "my/own type", "view"]
    assert events["user_id"].to_pylist() == ["a", "a", "b"]


def test_a_cut_emoji_loses_no_click(log_of):
    log = log_of(
        rb'{"user_id": "ana", "item_id": "\\ud83d \ud83d\ude00", "ts": 1772618400, "title": "rug \ud83d"}'
        b"\n"
        rb'{"user_id": "ana", "query": "\uDE00 rug \uD83D", "ts": 1772618460}'
    )
    assert log.events["item_id"].to_pylist() == ["\\ud83d 😀", ""]
    assert log.events["query"].to_pylist() == ["", "\ufffd rug \ufffd"]
