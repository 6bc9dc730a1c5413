"""Decode a topic's records into a batch of events."""

from collections.abc import Sequence

import numpy as np

from streams.clicks.json_records import parse
from streams.clicks.mapping import FieldMapping
from streams.clicks.objects import rows_of
from streams.clicks.rejects import Faults
from streams.clicks.settings import ClickSettings
from streams.clicks.validation import ClickValidator
from streams.events import EventBatch


class ClickDecoder:
    def __init__(self, settings: ClickSettings) -> None:
        self._mapping = FieldMapping(settings)
        self._validator = ClickValidator(settings)

    def decode(
        self, values: Sequence[bytes | None], record_times_ms: Sequence[int], now_ms: int
    ) -> EventBatch:
        """Return one or more rows for each record, in order. Never raises: a bad record is REJECTED."""
        faults: Faults = {}
        rows = rows_of(parse(values, faults), self._mapping, faults)
        record_ms = np.array(record_times_ms, np.int64)[rows.record]
        record_ms[record_ms < 0] = now_ms  # Kafka's -1: the record has no time
        return self._validator.apply(rows, record_ms, now_ms)
