"""Convert Protobuf records to JSON, with message classes that are built from the registry's descriptors.

Protobuf's own JSON would not do: it writes 64-bit numbers as text, and treats all defaults alike.
"""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from streams.schemas.descriptors import load
from streams.schemas.errors import MismatchError, TooLargeError, brief
from streams.schemas.values import MAX_VALUES, TOO_MANY_VALUES, bytes_as_text, short_float, to_json

_UNSET_ENUM = re.compile("(.*_)?(UNSPECIFIED|UNKNOWN|UNSET|UNDEFINED|INVALID)", re.IGNORECASE)
_MAX_DECIMAL_BYTES = 64


def _standard_json(message: Any) -> Any:
    """Return one of Google's types as Protobuf's JSON has it. A time out of range gives its seconds."""
    try:
        return json_format.MessageToDict(message)
    except (ValueError, json_format.Error):
        return getattr(message, "seconds", None)


def _decimal(message: Any) -> Decimal | None:
    if len(message.value) > _MAX_DECIMAL_BYTES:
        return None
    return Decimal(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}")


_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_WRAPPERS = {f"google.protobuf.{name}Value" for name in _WRAPPED}
_STANDARD = ("Timestamp", "Duration", "Struct", "Value", "ListValue")
_MESSAGES: dict[str, Callable[[Any], Any]] = {
    **{f"google.protobuf.{name}": _standard_json for name in _STANDARD},
    "confluent.type.Decimal": _decimal,
}
_SCALARS: dict[int, Callable[[Any], Any]] = {
    FieldDescriptor.TYPE_BYTES: bytes_as_text,
    FieldDescriptor.TYPE_FLOAT: short_float,
    # proto2 does not check its strings, and gives bytes for one that is not UTF-8.
    FieldDescriptor.TYPE_STRING: lambda text: text if type(text) is str else bytes_as_text(text),
}


def _enum_names(enum: Any) -> dict[int, str | None]:
    """Name each number, less the usual prefix: EventType's EVENT_TYPE_PURCHASE is PURCHASE."""
    prefix = re.compile("^" + "_?".join(enum.name.replace("_", "")) + "_(?=.)", re.IGNORECASE)
    return {
        value.number: None
        if not value.number and _UNSET_ENUM.fullmatch(value.name)
        else prefix.sub("", value.name)
        for value in reversed(enum.values)
    }


def _read_index(stream: BytesIO) -> int:
    """Read a zigzag varint of up to three bytes."""
    number = 0
    for shift in (0, 7, 14):
        (byte,) = stream.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80 and not number & 1:
            return number >> 1
    raise ValueError


class _Layout(NamedTuple):
    """How to convert the messages of one type."""

    defaults: dict[str, Any]  # of the fields that are left off the wire when they have these values
    fields: dict[Any, Callable[[Any, list[int]], Any]]  # each takes a value, and the count of values left


class ProtobufReader:
    def __init__(self, schema: str, references: Mapping[str, str], keep_zeros: bool) -> None:
        self._file, self._pool = load(schema, references)
        self._keep_zeros = keep_zeros
        self._classes: dict[tuple[int, ...], Any] = {}
        self._layouts: dict[Any, _Layout] = {}

    def convert(self, payload: bytes) -> bytes:
        """Return as JSON the message that follows the payload's message indexes."""
        stream = BytesIO(payload)
        try:
            indexes = tuple(_read_index(stream) for _ in range(_read_index(stream))) or (0,)
            kind = self._classes.get(indexes) or self._classes.setdefault(indexes, self._class_at(indexes))
        except (ValueError, IndexError):
            raise MismatchError("the record's indexes name no message of this Protobuf schema") from None
        try:
            message = kind.FromString(stream.read())  # it refuses more than 100 levels
        except DecodeError as error:
            raise MismatchError(f"the record does not fit this Protobuf schema ({brief(error)})") from None
        return to_json(self._message(message, [MAX_VALUES]))

    def _class_at(self, indexes: tuple[int, ...]) -> Any:
        names, messages = [self._file.package], self._file.message_type
        for index in indexes:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(
            self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        )

    def _message(self, message: Any, left: list[int]) -> Any:
        kind = message.DESCRIPTOR
        if special := _MESSAGES.get(kind.full_name):
            return special(message)
        defaults, fields = self._layouts.get(kind) or self._layouts.setdefault(kind, self._layout(kind))
        if kind.full_name in _WRAPPERS:
            return fields[kind.fields[0]](message.value, left)
        _spend(left, 1 + len(defaults))
        given = message.ListFields()
        return defaults | {
            field.name: fields[field](value, left) for field, value in given if field in fields
        }

    def _layout(self, kind: Any) -> _Layout:
        layout = _Layout({}, {})
        for field in kind.fields:
            if field.message_type and field.message_type.GetOptions().map_entry:
                layout.fields[field] = partial(_map, self._single(field.message_type.fields_by_name["value"]))
            elif field.is_repeated:
                layout.fields[field] = partial(_list, self._single(field))
            else:
                layout.fields[field] = convert = self._single(field)
                is_choice = field.type in (FieldDescriptor.TYPE_BOOL, FieldDescriptor.TYPE_ENUM)
                if field.has_default_value or (not field.has_presence and (is_choice or self._keep_zeros)):
                    layout.defaults[field.name] = convert(field.default_value, [])
        return layout

    def _single(self, field: Any) -> Callable[[Any, list[int]], Any]:
        if field.message_type:
            return self._message
        if field.enum_type:
            names = _enum_names(field.enum_type)
            return lambda number, _: names.get(number, number)
        if convert := _SCALARS.get(field.type):
            return lambda value, _: convert(value)
        return lambda value, _: value


def _spend(left: list[int], count: int) -> None:
    left[0] -= count
    if left[0] < 0:
        raise TooLargeError(TOO_MANY_VALUES)


def _list(convert: Callable[[Any, list[int]], Any], entries: Any, left: list[int]) -> list[Any]:
    _spend(left, len(entries))
    return [convert(entry, left) for entry in entries]


def _map(convert: Callable[[Any, list[int]], Any], entries: Any, left: list[int]) -> dict[str, Any]:
    _spend(left, len(entries))
    return {str(key): convert(entries[key], left) for key in entries}
