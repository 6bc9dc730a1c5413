"""The Arrow schema of events, used from the decoder of a topic or file through to the engine."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MAX_ID_BYTES = 1024  # of a visitor, an item or an event
MAX_TYPE_BYTES = 128
MAX_QUERY_BYTES = 1024
ANONYMOUS = "anon:"  # the prefix that makes an anonymous id a visitor's id


class Kind(IntEnum):
    """The kind of a row. Ignored and rejected events stay in the batch, so that each is counted once."""

    CLICK = 0
    RETIMED_CLICK = 1  # its time lay in the future, and was replaced by the worker's clock
    IGNORED = 2
    REJECTED = 3  # `event_type` holds the reason's code, and `query` the cause in words
    TICK = 4  # the stream clock has reached `timestamp`: close this visitor's idle sessions
    ERASURE = 5  # erase this visitor's events up to `timestamp`
    NOTED = 6  # an impression or an identify: it is archived, and changes no state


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

# Details, which most clicks lack. A batch has all these columns after those of EVENT_SCHEMA, or none.
DETAILS = pa.schema(
    [
        ("anonymous_id", pa.string()),  # only if the event has a `user_id` too; with no prefix
        ("order_id", pa.string()),
        ("price", pa.float64()),
        ("quantity", pa.float64()),
        ("position", pa.int32()),  # in the list that showed the item, from 1; 0 if absent
        ("recommendation_id", pa.string()),
    ]
)
DETAILED_SCHEMA = pa.schema([*EVENT_SCHEMA, *DETAILS])

EventBatch: TypeAlias = pa.RecordBatch  # of EVENT_SCHEMA or DETAILED_SCHEMA

BLANKS = {pa.string(): "", pa.float32(): float("nan"), pa.float64(): float("nan")}  # and 0 for other types

_DETAIL_NAMES = frozenset(DETAILS.names)
_DETAILED_COLUMNS = len(DETAILED_SCHEMA)


def is_event(kinds: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Flag the rows that a visitor did and that are kept: clicks and noted events."""
    flags: NDArray[np.bool_] = (kinds < Kind.IGNORED) | (kinds == Kind.NOTED)
    return flags


def blank_column(field: pa.Field, size: int) -> pa.Array:
    return pa.repeat(pa.scalar(BLANKS.get(field.type, 0), field.type), size)


def make_batch(size: int, **columns: Any) -> EventBatch:
    """Build a batch of `size` rows from the columns given. The others hold "", NaN or 0."""
    schema = EVENT_SCHEMA if _DETAIL_NAMES.isdisjoint(columns) else DETAILED_SCHEMA
    arrays = [
        pa.array(columns[field.name], field.type) if field.name in columns else blank_column(field, size)
        for field in schema
    ]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def has_details(batch: pa.RecordBatch) -> bool:
    return bool(batch.num_columns >= _DETAILED_COLUMNS)


def with_details(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return the batch with the columns of DETAILS, which are blank if it had none."""
    for at, field in enumerate(() if has_details(batch) else DETAILS, len(EVENT_SCHEMA)):
        batch = batch.add_column(at, field, blank_column(field, len(batch)))
    return batch


def table_of(batches: Sequence[EventBatch]) -> pa.Table:
    """Join batches into a table, which has details if any of them has."""
    if any(map(has_details, batches)):
        return pa.Table.from_batches(list(map(with_details, batches)))
    return pa.Table.from_batches(batches, EVENT_SCHEMA)
