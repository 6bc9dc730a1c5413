import json

import pytest
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf import message_factory, struct_pb2, text_format, timestamp_pb2, wrappers_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.type import money_pb2

from tests.support.registry import VALUE

TYPES = """name: "shop/types.proto" package: "shop" syntax: "proto3"
enum_type { name: "EventType"
    value { name: "EVENT_TYPE_UNSPECIFIED" number: 0 } value { name: "EVENT_TYPE_PURCHASE" number: 1 } }
enum_type { name: "Action" value { name: "CART" number: 0 } }"""
EVENTS = """name: "shop/events.proto" package: "shop" syntax: "proto3"
dependency: ["shop/types.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto",
             "google/protobuf/struct.proto", "google/type/money.proto"]
message_type { name: "Click"
    field { name: "user_id" number: 1 type: TYPE_UINT64 }
    field { name: "item_ids" number: 2 type: TYPE_INT64 label: LABEL_REPEATED }
    field { name: "event_type" number: 3 type_name: "EventType" }
    field { name: "timestamp" number: 4 type_name: ".google.protobuf.Timestamp" }
    field { name: "anonymous_id" number: 5 type_name: ".google.protobuf.StringValue" } }
message_type { name: "Item"
    field { name: "stock" number: 1 type: TYPE_INT64 }
    field { name: "available" number: 2 type: TYPE_BOOL }
    field { name: "weight" number: 3 type: TYPE_FLOAT }
    field { name: "price" number: 4 type_name: ".google.type.Money" }
    field { name: "more" number: 5 type_name: ".google.protobuf.Struct" }
    field { name: "sizes" number: 6 type_name: "SizesEntry" label: LABEL_REPEATED }
    field { name: "parts" number: 7 type_name: "Item" label: LABEL_REPEATED }
    nested_type { name: "SizesEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_INT32 }
        field { name: "value" number: 2 type: TYPE_BYTES } } }
message_type { name: "Outer" nested_type { name: "Unused" } nested_type { name: "Tap"
    field { name: "user" number: 1 type: TYPE_STRING }
    field { name: "sku" number: 2 type: TYPE_STRING }
    field { name: "action" number: 3 type_name: "Action" } } }"""

POOL = DescriptorPool()
for module in (timestamp_pb2, wrappers_pb2, struct_pb2, money_pb2):
    POOL.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
for source in (TYPES, EVENTS):
    POOL.AddSerializedFile(text_format.Parse(source, FileDescriptorProto()).SerializeToString())


@pytest.fixture
def written(registry):
    def write(name, text):
        kind = message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"shop.{name}"))
        return ProtobufSerializer(kind, registry.client())(text_format.Parse(text, kind()), VALUE)

    return write


def test_a_click_with_references_and_64_bit_ids(written, clicks):
    text = f"user_id: {2**64 - 1} item_ids: [{2**53 + 1}, 0] event_type: EVENT_TYPE_PURCHASE"
    value = written("Click", text + " timestamp { seconds: 1772618400 nanos: 123456789 }")
    assert clicks([value], "user_id", "item_id", "event_type", "timestamp") == [
        (str(2**64 - 1), item, "purchase", 1772618400123) for item in (str(2**53 + 1), "0")
    ]


def test_an_unset_number_is_no_visitor_and_an_unspecified_type_is_none(written, clicks):
    value = written("Click", 'item_ids: 7 anonymous_id { value: "a1" }')
    assert clicks([value], "user_id", "event_type") == [("anon:a1", "view")]


def test_indexes_name_a_nested_message_and_an_enums_first_value_counts(written, clicks):
    value = written("Outer.Tap", 'user: "ana" sku: "rug"')
    assert clicks([value], "user_id", "item_id", "event_type") == [("ana", "rug", "cart")]


def test_an_item_keeps_its_zeros(written, schemas):
    text = """weight: 0.1 price { units: 5 } sizes { key: 1 value: "S" }
              more { fields { key: "a" value { bool_value: true } } }"""
    assert json.loads(schemas.as_json(written("Item", text))) == {
        **{"stock": 0, "available": False, "weight": 0.1, "sizes": {"1": "S"}, "more": {"a": True}},
        "price": {"currency_code": "", "units": 5, "nanos": 0},
    }


def test_bad_records_are_rejected_one_by_one(written, registry, clicks):
    good, item = written("Outer.Tap", 'user: "ana" sku: "rug"'), written("Item", "")
    values = {
        good[:-1]: "schema_mismatch",
        good[:5]: "schema_mismatch",
        good[:5] + b"\2\x12": "schema_mismatch",  # the tenth message
        good[:5] + b"\xff" * 20: "schema_mismatch",
        item + b"\x3a\0" * 400_000: "too_large",
        registry.add({"schemaType": "PROTOBUF", "schema": "message {"}) + b"\0": "bad_schema",
        good: "cart",
    }
    assert [reason for (reason,) in clicks(list(values), "event_type")] == list(values.values())


def test_schemas_that_come_as_text_with_confluents_own_imports(registry, schemas):
    shared = 'syntax = "proto3"; package shop; message Id { string sku = 1; }'
    registry.post("/subjects/id/versions", {"schemaType": "PROTOBUF", "schema": shared})
    item = """syntax = "proto3";  // import "old.proto";
        import "shop/id.proto"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
        import "google/protobuf/timestamp.proto"; import "google/type/date.proto";
        message Item {
            shop.Id id = 1;
            confluent.type.Decimal price = 2
                [(confluent.field_meta) = { params: [{ key: "a", value: "b" }] }];
            optional int32 stock = 3;
            google.protobuf.Timestamp added = 4;
        }"""
    references = [{"name": "shop/id.proto", "subject": "id", "version": 1}]
    header = registry.add({"schemaType": "PROTOBUF", "schema": item, "references": references})
    # 1999 is 0x07cf, and the scale is 2.
    payload = b"\x0a\x05\x0a\x03rug" + b"\x12\x06\x0a\x02\x07\xcf\x18\x02" + b"\x22\x02\x08\x3c"
    assert schemas.as_json(header + b"\0" + payload) == (
        b'{"id":{"sku":"rug"},"price":19.99,"added":"1970-01-01T00:01:00Z"}'
    )
