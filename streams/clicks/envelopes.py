"""Take rows out of the envelopes of Kafka Connect and Debezium, for clicks and for the catalogue."""

import re
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from streams.clicks.json_records import Object, parse

ROW_CHANGED = "row_changed"  # the event type of a change that is no new click

_INSERTS, _UPDATE, _DELETE = ("c", "r"), "u", "d"
_WITHOUT_ROW = ("t", "m")  # a truncation, and a message
_OPERATIONS = (*_INSERTS, _UPDATE, _DELETE, *_WITHOUT_ROW)
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_STRUCT_TEXT = re.compile(r"Struct\{(\w+=.*)}", re.DOTALL)  # a struct as StringConverter writes it


class Row(NamedTuple):
    fields: Object  # of a deleted row, what is known of it, which may be nothing
    deleted: bool


def unwrap(record: Object | None) -> Row:
    """Return the row in a record, or the record itself if it has no envelope. None is a deletion.

    Raise ValueError for a change that is about no single row.
    """
    fields, operation = _open(record)
    if operation in _WITHOUT_ROW:
        raise ValueError(f"the change, with op {operation!r}, names no row")
    return Row(fields, operation == _DELETE)


def unwrap_key(key: bytes | None) -> Any:
    """Return the id that a Kafka key holds, or a dict if it has several columns. Raise if it is not UTF-8."""
    if key is None:
        return None
    text = key.decode()
    value: Any = text
    if struct := _STRUCT_TEXT.fullmatch(text):
        value = dict(pair.split("=", 1) for pair in re.split(r",(?=\w+=)", struct[1]))
    elif text[:1] + text[-1:] in ('""', "{}"):
        (holder,) = parse([b'{"key":%b}' % key], {})
        value = _payload(holder.get("key", text))
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value


def unwrap_clicks(records: list[Object], paths: Iterable[str]) -> list[Object]:
    """Replace each envelope by its row if that was inserted, and by a ROW_CHANGED event otherwise.

    `paths` are those of --field. The parts of an envelope that they lead into are kept.
    """
    wrapped = [r for r in records if "op" in r or "schema" in r or "__deleted" in r or "__op" in r]
    if not wrapped:
        return records
    named = {path.partition(".")[0] for path in paths}
    clicks = {id(record): _click(record, named) for record in wrapped}
    return [clicks.get(id(record), record) for record in records]


def _click(record: Object, named: set[str]) -> Object:
    fields, operation = _open(record)
    if operation not in _INSERTS:
        return {"event_type": ROW_CHANGED}
    return {key: record[key] for key in named & record.keys()} | fields


def _open(record: Object | None) -> tuple[Object, str]:
    """Return a record's row, and Debezium's letter for what happened to it."""
    if (change := _payload(record)) is None:
        return {}, _DELETE
    if not isinstance(change, dict):
        return record or {}, _INSERTS[0]
    if (operation := change.get("op")) in _OPERATIONS and ("before" in change or "source" in change):
        row = change.get("before" if operation == _DELETE else "after")
        if isinstance(row, dict):
            return row, operation
        has_no_row = operation == _DELETE and change.keys() & {"before", "after"}
        if has_no_row or (operation in _WITHOUT_ROW and "source" in change and "ts_ms" in change):
            return {}, operation
    if "__deleted" in change or "__op" in change:  # flattened by Debezium's ExtractNewRecordState
        operation = _DELETE if change.get("__deleted") in ("true", True) else change.get("__op")
        row = {name: value for name, value in change.items() if not name.startswith("__")}
        return row, operation if operation in _OPERATIONS else _INSERTS[0]
    return change, _INSERTS[0]


def _payload(record: Any) -> Any:
    """Remove the envelope that Kafka Connect's JsonConverter adds."""
    if isinstance(record, dict) and record.keys() == {"schema", "payload"}:
        return _with_decimals(record["payload"], record["schema"])
    return record


def _with_decimals(value: Any, schema: Any) -> Any:
    """Decode the decimals, which JsonConverter writes in base64. What does not fit the schema stays."""
    with suppress(AttributeError, LookupError, TypeError, ValueError, ArithmeticError):
        if isinstance(value, dict):
            fields = [field for field in schema["fields"] if "name" in field and field["field"] in value]
            return value | {f["field"]: _with_decimals(value[f["field"]], f) for f in fields}
        if schema["name"] == _DECIMAL:
            digits = int.from_bytes(b64decode(value, validate=True), signed=True)
            return Decimal(f"{digits}e{-int(schema['parameters']['scale'])}")
    return value
