"""Read Parquet in batches of bounded size: a few bytes of a file can decode to gigabytes of rows."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from gzip import GzipFile
from io import BufferedReader
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from streams.clicks.json_records import MAX_RECORD_BYTES
from streams.errors import NextclickError

_BATCH_BYTES = 64 * MAX_RECORD_BYTES
_MAX_EXPANSION = 200  # decoded size over stored size, for a column that is larger than a batch
_VALUE_BYTES = 8
_SAMPLED_ROWS = 1024
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def parquet_batches(file: BufferedReader, max_rows: int) -> Iterator[pa.RecordBatch]:
    with ExitStack() as stack:
        source: BinaryIO = file
        if isinstance(file.raw, GzipFile) or not file.seekable():  # Parquet is read from its end
            shutil.copyfileobj(file, source := stack.enter_context(TemporaryFile()))
        parquet = pq.ParquetFile(source)
        columns = [column.path for column in parquet.schema]
        encoded = pq.ParquetFile(source, metadata=parquet.metadata, read_dictionary=columns)
        row_bytes = max((_row_bytes(encoded, group) for group in range(parquet.num_row_groups)), default=1)
        stored = parquet.schema_arrow.names
        partition = {
            name: value for name, value in _hive_partition(Path(file.name)).items() if name not in stored
        }
        for batch in parquet.iter_batches(min(max_rows, _BATCH_BYTES // row_bytes)):
            schema = pa.schema([field.with_type(_in_microseconds(field.type)) for field in batch.schema])
            batch = batch.cast(schema, safe=False)
            for name, value in partition.items():
                batch = batch.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(batch)))
            yield batch


def _hive_partition(path: Path) -> dict[str, str | None]:
    """Return the columns that the folders right above a file stand for, as in day=5/type=cart/0.parquet."""
    folders = takewhile(lambda name: "=" in name[1:], reversed(path.absolute().parent.parts))
    pairs = (map(unquote, name.split("=", 1)) for name in reversed(list(folders)))
    return {name: None if value == _HIVE_NULL else value for name, value in pairs}


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    """Return the type with its nanosecond timestamps in microseconds, which Python's datetime can hold."""
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_in_microseconds(kind.value_type))
    return kind


def _row_bytes(encoded: pq.ParquetFile, number: int) -> int:
    """Return an upper bound on the mean size of a row group's decoded rows, or refuse the group."""
    group, sizes = encoded.metadata.row_group(number), {}
    for at in range(group.num_columns):
        name = (column := group.column(at)).path_in_schema
        size = column.total_uncompressed_size + _VALUE_BYTES * (column.num_values - group.num_rows)
        if size > max(_BATCH_BYTES, _MAX_EXPANSION * column.total_compressed_size):
            raise NextclickError(
                f"column {name} expands from {column.total_compressed_size:,} to {size:,} bytes, "
                f"over the limit of {_MAX_EXPANSION} times; leave it out, or write smaller row groups"
            )
        longest = max(encoded.schema.column(at).length, _VALUE_BYTES)
        if column.physical_type == "BYTE_ARRAY" and any("DICTIONARY" in used for used in column.encodings):
            # The first batch with a value that is not null carries the whole dictionary.
            batches = encoded.iter_batches(_SAMPLED_ROWS, [number], [name], use_threads=False)
            longest += next(filter(None, (_longest_entry(batch.columns) for batch in batches)), 0)
        sizes[name] = column.total_uncompressed_size + column.num_values * longest
    if (row_bytes := sum(sizes.values()) // max(group.num_rows, 1) + 1) > MAX_RECORD_BYTES:
        raise NextclickError(
            f"column {max(sizes, key=sizes.__getitem__)} makes rows of up to {row_bytes:,} bytes, over the "
            f"limit of {MAX_RECORD_BYTES:,}; leave it out"
        )
    return int(row_bytes)


def _longest_entry(arrays: list[pa.Array]) -> int:
    """Return the length of the longest entry in the arrays' dictionaries, at any depth."""
    longest = 0
    for array in arrays:
        if pa.types.is_dictionary(array.type):
            longest = max(longest, pc.max(pc.binary_length(array.dictionary)).as_py() or 0)
        elif pa.types.is_nested(array.type):
            children = array.flatten() if pa.types.is_struct(array.type) else [array.values]
            longest = max(longest, _longest_entry(children))
    return longest
