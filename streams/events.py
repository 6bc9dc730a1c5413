"""The Arrow schema of events, used from the decoder of a topic or file through to the engine."""

from enum import IntEnum
from typing import Any, TypeAlias

import pyarrow as pa

MAX_ID_BYTES = 1024  # of a visitor, an item or an event
MAX_TYPE_BYTES = 128
MAX_QUERY_BYTES = 1024


class Kind(IntEnum):
    """The kind of a row. Ignored and rejected events stay in the batch, so that each is counted once."""

    CLICK = 0
    RETIMED_CLICK = 1  # its time lay in the future, and was replaced by the worker's clock
    IGNORED = 2
    REJECTED = 3  # `event_type` holds the reason's code, and `query` the cause in words
    TICK = 4  # the stream clock has reached `timestamp`: close this visitor's idle sessions
    ERASURE = 5  # erase this visitor's events up to `timestamp`


# No column holds nulls: absent text is "", and an absent value is NaN.
EVENT_SCHEMA = pa.schema(
    [
        ("kind", pa.uint8()),
        ("user_id", pa.string()),
        ("item_id", pa.string()),
        ("event_type", pa.string()),
        ("timestamp", pa.int64()),  # epoch milliseconds
        ("event_id", pa.string()),
        ("query", pa.string()),
        ("value", pa.float32()),
        ("record", pa.int64()),  # the record it came from: a Kafka offset, or a file's data row from 0
        ("index", pa.int32()),  # its index among that record's events
    ]
)

EventBatch: TypeAlias = pa.RecordBatch  # of EVENT_SCHEMA


def make_batch(size: int, **columns: Any) -> EventBatch:
    """Build a batch of `size` rows from the columns given. The others hold "", NaN or 0."""
    blanks = {pa.string(): "", pa.float32(): float("nan")}
    arrays = [
        pa.array(columns[field.name], field.type)
        if field.name in columns
        else pa.repeat(pa.scalar(blanks.get(field.type, 0), field.type), size)
        for field in EVENT_SCHEMA
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=EVENT_SCHEMA)
