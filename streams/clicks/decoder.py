"""Decode a topic's records into a batch of events."""

from collections.abc import Sequence

import numpy as np

from streams.clicks.json_records import parse_topic
from streams.clicks.mapping import FieldMapping
from streams.clicks.objects import rows_of
from streams.clicks.rejects import Faults
from streams.clicks.settings import ClickSettings
from streams.clicks.validation import ClickValidator
from streams.events import EventBatch
from streams.schemas.decoder import SchemaDecoder
from streams.settings import KafkaSettings


class ClickDecoder:
    def __init__(self, settings: ClickSettings, kafka: KafkaSettings | None = None) -> None:
        """`kafka` names the schema registry, if there is one."""
        self.schemas = SchemaDecoder(kafka, keep_zeros=False)  # or every unset user_id would be visitor 0
        self._mapping = FieldMapping(settings)
        self._validator = ClickValidator(settings)

    def decode(
        self, values: Sequence[bytes | None], record_times_ms: Sequence[int], now_ms: int
    ) -> EventBatch:
        """Return one or more rows for each record, in order. A bad record is REJECTED.

        Raises only RegistryError, if a schema is needed and the registry cannot be asked now.
        """
        faults: Faults = {}
        rows = rows_of(parse_topic(values, faults, self.schemas), self._mapping, faults)
        record_ms = np.array(record_times_ms, np.int64)[rows.record]
        record_ms[record_ms < 0] = now_ms  # Kafka's -1: the record has no time
        return self._validator.apply(rows, record_ms, now_ms)
