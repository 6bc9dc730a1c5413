"""Convert Avro records to JSON, with fastavro."""

import json
from collections.abc import Callable, Iterable
from io import BytesIO
from typing import Any, NamedTuple

import fastavro
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS

from streams.schemas.errors import BadSchemaError, MismatchError, TooDeepError, TooLargeError, brief
from streams.schemas.values import (
    MAX_DEPTH,
    MAX_VALUES,
    TOO_DEEP,
    TOO_MANY_VALUES,
    bytes_as_text,
    short_float,
    to_json,
)

_OURS = "nextclick"  # starts the names of the logical types that are registered here
_UNCOUNTED_BYTES = 16_384  # fewer bytes cannot hold too many values


def _or_as_stored(read: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a value that its logical type cannot hold, such as 2⁶³ − 1 for "never". It may well be unused."""

    def read_leniently(stored: Any, *schemas: Any) -> Any:
        try:
            return read(stored, *schemas)
        except (ValueError, ArithmeticError):
            return stored.hex() if isinstance(stored, bytes) else stored

    return read_leniently


_READERS: dict[str, Callable[..., Any]] = {
    # A uuid that is stored as text stays as it was spelt.
    **{name: _or_as_stored(read) for name, read in LOGICAL_READERS.items() if name != "string-uuid"},
    **dict.fromkeys(("bytes-", "fixed-", "fixed-duration"), lambda data, *_: bytes_as_text(data)),
    "float-": lambda number, *_: short_float(number),
}
LOGICAL_READERS.update({name.replace("-", f"-{_OURS}-", 1): read for name, read in _READERS.items()})


def _with_our_types(schema: Any) -> Any:
    """Return the schema with logical types that select `_READERS`, and no defaults, which go unused."""
    if isinstance(schema, list):
        return list(map(_with_our_types, schema))
    if isinstance(schema, str):
        return _with_our_types({"type": schema}) if f"{schema}-" in _READERS else schema
    schema = dict(schema)
    logical = schema.pop("logicalType", "")
    for name in (logical, ""):
        if f"{schema['type']}-{name}" in _READERS:
            return schema | {"logicalType": f"{_OURS}-{name}"}
    if "fields" in schema:
        schema["fields"] = [{"name": f["name"], "type": _with_our_types(f["type"])} for f in schema["fields"]]
    return schema | {key: _with_our_types(schema[key]) for key in schema.keys() & {"items", "values"}}


class _Shape(NamedTuple):
    """What a schema's records can be like."""

    takes_bytes: bool = True
    values: int = 1  # with one entry in each array and map
    depth: int = 0


def _shape(schema: Any, named: dict[str, Any], shapes: dict[str, _Shape]) -> _Shape:
    """Refuse a schema by which a few bytes could decode to any number of values."""
    if isinstance(schema, str):
        if schema in named and schema not in shapes:
            shapes[schema] = _Shape(depth=MAX_DEPTH)  # what a type that contains itself finds
            shapes[schema] = _shape(named[schema], named, shapes)
        return shapes.get(schema, _Shape(schema != "null"))
    if isinstance(schema, list):
        parts = [_shape(branch, named, shapes) for branch in schema]
        return _Shape(True, max(part.values for part in parts), max(part.depth for part in parts))
    if "fields" in schema:
        parts = [_shape(field["type"], named, shapes) for field in schema["fields"]]
        if (values := 1 + sum(part.values for part in parts)) > MAX_VALUES:
            raise ValueError(f"its records hold over {MAX_VALUES:,} values")
        depth = 1 + max((part.depth for part in parts), default=0)
        return _Shape(any(part.takes_bytes for part in parts), values, depth)
    if schema["type"] in ("array", "map"):
        entry = _shape(schema["items" if schema["type"] == "array" else "values"], named, shapes)
        if schema["type"] == "array" and not entry.takes_bytes:
            raise ValueError("it has an array whose entries take no bytes")
        return _Shape(True, entry.values, entry.depth + 1)
    return _Shape(schema["type"] != "null" and schema.get("size") != 0)


class CountedBytes(BytesIO):
    """Bytes that allow a limited number of reads. Each value takes at least one."""

    reads_left = MAX_VALUES

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads_left -= 1
        if self.reads_left < 0:
            raise TooLargeError(TOO_MANY_VALUES)
        return BytesIO.read(self, size)


class AvroReader:
    def __init__(self, schema: str | bytes, references: Iterable[str] = ()) -> None:
        """Each of `references` must come after those that it needs."""
        named: dict[str, Any] = {}
        try:
            for reference in references:
                own = dict(named)
                fastavro.parse_schema(_with_our_types(json.loads(reference)), own)
                named |= own
            # A record of one field has that field's bytes, and fastavro keeps named types only with a record.
            field = {"name": "value", "type": _with_our_types(json.loads(schema))}
            self._schema = fastavro.parse_schema({"type": "record", "name": _OURS, "fields": [field]}, named)
            shape = _shape(self._schema, named, {})
        except Exception as error:  # fastavro raises many kinds
            raise BadSchemaError(f"it cannot be used as an Avro schema ({brief(error)})") from None
        self.takes_bytes = shape.takes_bytes
        # The compiled reader has no limit on recursion, so a deep record would crash the process.
        self._read: Callable[..., Any] = (fastavro if shape.depth < MAX_DEPTH else _read_py).schemaless_reader

    def convert(self, payload: bytes) -> bytes:
        """Return as JSON the one record that `payload` holds."""
        stream = BytesIO(payload) if len(payload) < _UNCOUNTED_BYTES else CountedBytes(payload)
        record = self.read(stream)
        if left := len(payload) - stream.tell():
            raise MismatchError(f"the record does not fit this Avro schema ({left:,} bytes are left over)")
        return to_json(record)

    def read(self, stream: BytesIO) -> Any:
        """Decode the stream's next record."""
        try:
            return self._read(stream, self._schema)["value"]
        except TooLargeError:
            raise
        except RecursionError:
            raise TooDeepError(TOO_DEEP) from None
        except Exception as error:
            cause = "it ends too early" if isinstance(error, EOFError) else brief(error)
            raise MismatchError(f"the record does not fit this Avro schema ({cause})") from None
