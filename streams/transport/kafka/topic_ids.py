"""Kafka's Metadata request in version 10, the first to give topic ids. aiokafka stops at version 5."""

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

_TEXT = CompactString("utf-8")
_NODES = CompactArray(Int32)
_ID = (("id_high", Int64), ("id_low", Int64))
_TAGS = ("tags", TaggedFields)


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        (
            "brokers",
            CompactArray(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS),
        ),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        (
            "topics",
            CompactArray(
                *(("error_code", Int16), ("name", _TEXT), *_ID, ("is_internal", Boolean)),
                (
                    "partitions",
                    CompactArray(
                        *(("error_code", Int16), ("index", Int32), ("leader", Int32), ("epoch", Int32)),
                        *(("replicas", _NODES), ("in_sync", _NODES), ("offline", _NODES), _TAGS),
                    ),
                ),
                *(("operations", Int32), _TAGS),
            ),
        ),
        *(("operations", Int32), _TAGS),
    )


class _Request(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Response
    SCHEMA = Schema(
        ("topics", CompactArray(*_ID, ("name", _TEXT), _TAGS)),
        ("create_missing", Boolean),
        ("with_cluster_operations", Boolean),
        ("with_topic_operations", Boolean),
        _TAGS,
    )


class TopicIdsRequest(Request[_Request]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: type[_Request]) -> _Request:
        return request_struct_class([(0, 0, name, {}) for name in self._topics], False, False, False, {})
