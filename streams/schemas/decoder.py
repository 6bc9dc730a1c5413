"""Convert records in Confluent's wire format to JSON: a zero byte, a 4-byte schema id, and the payload."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeAlias

from streams.schemas.errors import (
    BadSchemaError,
    NoRegistryError,
    RecordError,
    TooLargeError,
    UnknownSchemaError,
)
from streams.schemas.registry import Registry
from streams.schemas.values import MAX_RECORD_BYTES
from streams.settings import KafkaSettings

Converter: TypeAlias = Callable[[bytes], bytes]  # from a payload to JSON

_HEADER_BYTES = 5
_MAX_SCHEMA_ID = 2**31 - 1
_MAX_SCHEMAS = 1000
_FAILURES_LAST_S = 10.0
_MAX_FAILURES = 100
_FIRST_IDS = (0, 100_000)  # registries count up from these
_NEAR = 100


def is_framed(data: bytes) -> bool:
    return data[:1] == b"\0" and len(data) >= _HEADER_BYTES


def _schema_id(data: bytes) -> int:
    return int.from_bytes(data[1:_HEADER_BYTES])


class SchemaDecoder:
    """Reads each record with the schema that wrote it, which it fetches once. Threads may share it.

    Protobuf cannot tell a plain number that is 0 from one that is not set. `keep_zeros` says which to assume.
    """

    def __init__(self, settings: KafkaSettings | None = None, *, keep_zeros: bool = True) -> None:
        url = settings.schema_registry if settings else None
        self._registry = Registry(url, settings) if settings and url else None
        self._keep_zeros = keep_zeros
        self._converters: dict[int, Converter] = {}
        self._failures: dict[int, tuple[type[RecordError], str]] = {}
        self._failures_end_at = 0.0
        self._fetching = threading.Lock()

    def as_json(self, data: bytes | None) -> bytes | None:
        """Return a framed key or value as JSON, and any other as it is.

        Raise RecordError if it cannot be read, and RegistryError if the registry cannot be asked now.
        """
        if data is None or not is_framed(data):
            return data
        if len(data) > MAX_RECORD_BYTES:
            raise TooLargeError(f"the record has {len(data):,} bytes; the limit is {MAX_RECORD_BYTES:,}")
        schema_id = _schema_id(data)
        convert = self._converters.get(schema_id) or self._converter(schema_id)
        try:
            return convert(data[_HEADER_BYTES:])
        except RecordError as error:
            raise type(error)(f"schema {schema_id}: {error}") from None

    def may_block(self, values: Iterable[bytes | None]) -> bool:
        """Return whether converting these may call the registry."""
        if self._registry is None:
            return False
        starts = {value[:_HEADER_BYTES] for value in values if value}
        return any(is_framed(start) and _schema_id(start) not in self._converters for start in starts)

    def _converter(self, schema_id: int) -> Converter:
        if self._registry is None:
            raise NoRegistryError(
                f"the record looks like Avro or Protobuf, with schema {schema_id}; set schema_registry"
            )
        with self._fetching:
            self._refuse_without_asking(schema_id)
            try:
                converter = self._fetch(self._registry, schema_id)
            except RecordError as error:
                cause = str(error) if type(error) is UnknownSchemaError else f"schema {schema_id}: {error}"
                self._failures[schema_id] = type(error), cause
                raise type(error)(cause) from None
            if len(self._converters) >= _MAX_SCHEMAS:
                del self._converters[next(iter(self._converters))]
            self._converters[schema_id] = converter
            return converter

    def _refuse_without_asking(self, schema_id: int) -> None:
        """Spare the registry an id that has just failed, and a flood of random ones from binary garbage."""
        if not 0 < schema_id <= _MAX_SCHEMA_ID:
            raise UnknownSchemaError(f"the record starts with a zero byte, but {schema_id} is no schema id")
        if time.monotonic() > self._failures_end_at:
            self._failures, self._failures_end_at = {}, time.monotonic() + _FAILURES_LAST_S
        if schema_id in self._failures:
            kind, cause = self._failures[schema_id]
            raise kind(cause)
        if len(self._failures) >= _MAX_FAILURES and not any(
            abs(schema_id - known) <= _NEAR for known in (*_FIRST_IDS, *self._converters)
        ):
            raise UnknownSchemaError(
                f"schema {schema_id} was not looked up, as {_MAX_FAILURES} other ids had just failed"
            )

    def _fetch(self, registry: Registry, schema_id: int) -> Converter:
        schema = registry.schema(schema_id)
        if schema.kind == "JSON":
            return bytes
        if schema.kind not in (None, "AVRO", "PROTOBUF"):
            raise BadSchemaError("its type is none of Avro, Protobuf and JSON Schema")
        references = {name: one.text for name, one in registry.referenced_by(schema).items()}
        if schema.kind == "PROTOBUF":
            from streams.schemas.protobuf import ProtobufReader

            return ProtobufReader(schema.text, references, self._keep_zeros).convert
        from streams.schemas.avro import AvroReader

        return AvroReader(schema.text, references.values()).convert
