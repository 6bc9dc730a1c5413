import json
import random
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroSerializer

from tests.support.registry import VALUE, record_of

CLICK = record_of("Click", user_id="string", item_id="string")
FIELDS = ("user_id", "item_id", "event_type", "timestamp", "value")


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def test_a_click_equals_its_json(registry, clicks):
    kinds = {"type": "enum", "name": "Kind", "symbols": ["VIEW", "PURCHASE"]}
    lines = {"type": "array", "items": record_of("Line", sku=["null", "long"])}
    schema = record_of(
        "Order",
        userId=["null", "string"],
        event=kinds,
        ts=logical("long", "timestamp-micros"),
        rating="float",
        properties=["null", record_of("Properties", products=lines)],
    )
    record = {"userId": "ana", "event": "PURCHASE", "rating": 4.5}
    record["properties"] = {"products": [{"sku": 2**63 - 1}, {"sku": 7}]}
    avro = registry.avro(schema, record | {"ts": datetime(2026, 3, 4, 10, tzinfo=UTC)})
    plain = json.dumps(record | {"ts": 1772618400}).encode()
    expected = [("ana", sku, "purchase", 1772618400000, 4.5) for sku in ("9223372036854775807", "7")]
    assert clicks([avro, plain], *FIELDS) == expected * 2


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        (logical("bytes", "decimal", precision=30, scale=2), Decimal(f"{10**22}.10"), f"{10**22}.10"),
        (logical("int", "date"), date(2026, 3, 4), '"2026-03-04"'),
        (logical("long", "local-timestamp-millis"), 1772618400000, '"2026-03-04T10:00:00"'),
        (logical("long", "timestamp-millis"), 2**63 - 1, str(2**63 - 1)),
        (logical("long", "something-new"), 5, "5"),
        (logical("string", "uuid"), UUID(int=10), '"00000000-0000-0000-0000-00000000000a"'),
        ("float", 19.99, "19.99"),
        ("double", float("nan"), "null"),
        (["null", "bytes"], "crème".encode(), '"crème"'),
        ({"type": "fixed", "name": "Id", "size": 2}, b"\xff\1", '"ff01"'),
        ({"type": "map", "values": ["null", "long", "string"]}, {"a": 1, "b": "x"}, '{"a":1,"b":"x"}'),
    ],
)
def test_values_as_json(kind, value, text, registry, schemas):
    assert schemas.as_json(registry.avro(record_of("R", v=kind), {"v": value})).decode() == f'{{"v":{text}}}'


def test_a_key_may_be_a_primitive(registry, schemas):
    assert schemas.as_json(registry.avro("string", "lamp")) == b'"lamp"'


def test_each_record_is_read_with_its_own_version_which_is_fetched_once(registry, clicks):
    old = registry.avro(CLICK, {"user_id": "ana", "item_id": "lamp"})
    newer = record_of("Click", type="string", item_id="long", user_id="string")
    new = registry.avro(newer, {"user_id": "bo", "item_id": 7, "type": "cart"})
    assert clicks([old, new] * 50, *FIELDS[:3]) == [("ana", "lamp", "view"), ("bo", "7", "cart")] * 50
    assert registry.gets == ["/schemas/ids/1", "/schemas/ids/2"]


def test_references_are_followed_also_from_a_union_of_event_types(registry, clicks):
    client = registry.client()

    def register(schema, *names):
        references = [SchemaReference(name, f"shop/{name}", 1) for name in names]
        own = Schema(json.dumps(schema), "AVRO", references)
        client.register_schema(f"shop/{schema['name']}", own)
        return own

    register(record_of("shop.User", id="string"))
    register(record_of("shop.View", user="shop.User", sku="string"), "shop.User")
    cart = register(record_of("shop.Cart", user="shop.User", sku="string", type="string"), "shop.User")
    value = AvroSerializer(client, cart)({"user": {"id": "ana"}, "sku": "rug", "type": "cart"}, VALUE)
    references = [
        {"name": name, "subject": f"shop/{name}", "version": 1} for name in ("shop.View", "shop.Cart")
    ]
    union = registry.add({"schema": '["shop.View", "shop.Cart"]', "references": references})
    assert clicks([value, union + b"\2" + value[5:]], *FIELDS[:3]) == [("ana", "rug", "cart")] * 2


def test_bad_records_are_rejected_one_by_one(registry, clicks):
    good = registry.avro(CLICK, {"user_id": "ana", "item_id": "lamp"})

    def header(schema):
        return registry.add({"schema": json.dumps(schema)})

    chain = header(record_of("Link", next=["null", "Link"]))
    numbers = header(record_of("R", v={"type": "array", "items": record_of("N", **{"n" * 50: "int"})}))
    values = {
        good[:-1]: "schema_mismatch",
        good + b"x": "schema_mismatch",
        good[:5] + b"\xfe" * 8 + b"\x7f": "schema_mismatch",  # a string of 2⁶² bytes
        chain + b"\2" * 300 + b"\0": "too_deep",
        chain + b"\2" * 500_000 + b"\0": "too_deep",
        numbers + b"\x80\x80\x40" + b"\2" * 2**19 + b"\0": "too_large",
        numbers + b"\x80\x80\x04" + b"\2" * 2**15 + b"\0": "too_large",
        header(record_of("R", v={"type": "array", "items": "null"})) + b"\xfe\xff\xff\x7f": "bad_schema",
        header(record_of("R", v="Missing")): "bad_schema",
        registry.add({"schema": "<xs/>", "schemaType": "XSD"}): "bad_schema",
        good: "view",
    }
    assert [reason for (reason,) in clicks(list(values), "event_type")] == list(values.values())


def test_random_payloads_never_raise(registry, clicks):
    entry = ["null", "double", "bytes", logical("long", "timestamp-millis"), CLICK]
    schema = record_of("R", m={"type": "map", "values": {"type": "array", "items": entry}})
    good = registry.avro(schema, {"m": {"a": [1.5, b"x", None, {"user_id": "u", "item_id": "i"}]}})
    generator = random.Random(0)
    values = [
        good[:at] + generator.randbytes(1) + good[at + 1 :] for at in range(5, len(good)) for _ in range(40)
    ]
    assert {reason for (reason,) in clicks(values, "event_type")} == {"schema_mismatch", "no_user"}
