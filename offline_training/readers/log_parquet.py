"""Read a log from a Parquet file."""

from functools import partial
from io import BufferedReader

import pyarrow as pa
import pyarrow.compute as pc

from offline_training.readers.chunks import (
    Chunk,
    Chunks,
    column_chunk,
    object_chunk,
    require_columns,
)
from offline_training.readers.parquet import parquet_batches
from streams.clicks.columns import Column
from streams.clicks.mapping import FieldMapping
from streams.clicks.settings import DETAIL_FIELDS, VISITOR_FIELDS
from streams.errors import NextclickError

_BATCH_ROWS = 1 << 18


def read_parquet(file: BufferedReader, mapping: FieldMapping) -> Chunks:
    done = 0
    for batch in parquet_batches(file, _BATCH_ROWS):
        places = range(done + 1, (done := done + len(batch)) + 1)
        yield _chunk(pa.Table.from_batches([batch]), mapping, places)


def _chunk(table: pa.Table, mapping: FieldMapping, places: range) -> Chunk:
    """Read whole columns where the fields are flat, and row by row where they lie in lists or maps."""
    flat = table
    while any(map(pa.types.is_struct, flat.schema.types)):
        flat = flat.flatten()
    found = mapping.columns(flat.column_names)
    nested = {at for at, kind in enumerate(flat.schema.types) if pa.types.is_nested(kind)}
    complete = "item_id" in found and found.keys() & VISITOR_FIELDS
    if any(map(nested.intersection, found.values())) or (nested and not complete):
        return object_chunk(table.to_pylist(maps_as_pydicts="lossy"), {}, mapping, places, "row")
    require_columns(found, flat.column_names, mapping)
    return column_chunk(found, flat.column_names, partial(_cells, flat), {}, places, "row")


def _cells(table: pa.Table, field: str, at: int) -> Column:
    cells = table.column(at).chunk(0)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if (
        cells.type == pa.float32()
        and field not in ("value", *DETAIL_FIELDS)
        and (pc.max(pc.abs(cells)).as_py() or 0) > 2**24
    ):
        name = table.column_names[at]
        raise NextclickError(
            f"column {name} holds 32-bit floats, which have lost digits; save it as integers"
        )
    return cells
