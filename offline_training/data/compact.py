"""Shrinks a log to about a quarter of its memory, by dictionary encoding and dropping unused columns."""

import pyarrow as pa
import pyarrow.compute as pc

from streams.events import DETAILED_SCHEMA, EVENT_SCHEMA, EventBatch, make_batch
from streams.jit.kernels import Ints

_FULL = (EVENT_SCHEMA, DETAILED_SCHEMA)
_NEEDED = ("user_id", "item_id", "event_type", "timestamp", "value")
_UNLESS_BLANK = ("event_id", "query")


def compact(log: pa.Table) -> pa.Table:
    """Return `log` with only the columns that training reads. A compact log is returned as it is."""
    if log.schema not in _FULL:
        return log
    names = [*_NEEDED, *(name for name in _UNLESS_BLANK if pc.any(pc.not_equal(log[name], "")).as_py())]
    if "quantity" in log.column_names and pc.any(pc.less(log["quantity"], 0)).as_py():
        names.append("quantity")
    # Event ids are all different, so dictionary-encoding them would save nothing.
    texts = {name for name in names if log[name].type == pa.string() and name != "event_id"}
    columns = {
        name: log[name].dictionary_encode().combine_chunks() if name in texts else log[name] for name in names
    }
    return pa.table(columns | {name: log[name].combine_chunks() for name in ("timestamp", "value")})


def expanded(batch: pa.RecordBatch) -> EventBatch:
    """Return a log's batch with every column of an event, whether the log is compact or not."""
    if batch.schema in _FULL:
        return batch
    return make_batch(len(batch), **dict(zip(batch.column_names, batch.columns, strict=True)))


def numbered(column: pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """Number a column's distinct values in order of appearance. Return each row's number, and the values."""
    encoded = column.dictionary_encode().combine_chunks()
    used = encoded.indices.dictionary_encode()  # a slice keeps the whole log's dictionary
    return used.indices.to_numpy(), encoded.dictionary.take(used.dictionary)
