"""Kafka's IncrementalAlterConfigs request. aiokafka has only the older one, which resets all other keys."""

from collections.abc import Mapping

from aiokafka.protocol.admin import AlterConfigsResponse_v0
from aiokafka.protocol.api import Request, RequestStruct
from aiokafka.protocol.types import Array, Boolean, Int8, Schema, String

_TEXT = String("utf-8")
_TOPIC, _SET = 2, 0


class _Request(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 44, 0, AlterConfigsResponse_v0
    SCHEMA = Schema(
        (
            "resources",
            Array(
                ("type", Int8),
                ("name", _TEXT),
                ("configs", Array(("key", _TEXT), ("operation", Int8), ("value", _TEXT))),
            ),
        ),
        ("validate_only", Boolean),
    )


class SetTopicConfigRequest(Request[_Request]):  # type: ignore[misc]
    API_KEY = 44

    def __init__(self, topic: str, config: Mapping[str, str]) -> None:
        self._resource = _TOPIC, topic, [(key, _SET, value) for key, value in config.items()]

    def build(self, request_struct_class: type[_Request]) -> _Request:
        return request_struct_class([self._resource], False)
