"""A log in about a quarter of the memory: text as numbers, and no column that training does not read."""

import pyarrow as pa
import pyarrow.compute as pc

from streams.events import EVENT_SCHEMA, EventBatch, make_batch
from streams.jit.kernels import Ints

_NEEDED = ("user_id", "item_id", "event_type", "timestamp", "value")
_UNLESS_BLANK = ("event_id", "query")


def compact(log: pa.Table) -> pa.Table:
    if log.schema != EVENT_SCHEMA:
        return log
    names = [*_NEEDED, *(name for name in _UNLESS_BLANK if pc.any(pc.not_equal(log[name], "")).as_py())]
    # Event ids are all different, so numbering them would save nothing.
    texts = {name for name in names if log[name].type == pa.string() and name != "event_id"}
    columns = {
        name: log[name].dictionary_encode().combine_chunks() if name in texts else log[name] for name in names
    }
    return pa.table(columns | {name: log[name].combine_chunks() for name in ("timestamp", "value")})


def expanded(batch: pa.RecordBatch) -> EventBatch:
    """Return a batch of a log as events, whether it is compact or not."""
    if batch.schema == EVENT_SCHEMA:
        return batch
    return make_batch(len(batch), **dict(zip(batch.column_names, batch.columns, strict=True)))


def numbered(column: pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """Number a column's distinct texts in order of appearance, and return each row's number and the texts."""
    encoded = column.dictionary_encode().combine_chunks()
    used = encoded.indices.dictionary_encode()  # part of a compact log has the texts of all of it
    return used.indices.to_numpy(), encoded.dictionary.take(used.dictionary)
