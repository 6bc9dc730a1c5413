"""The OpenAPI 3.1 document, generated from the route table and its schemas."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from nextclick.api.access import Access
from nextclick.api.parsing import one_or_many
from nextclick.api.responses import Problem
from nextclick.api.routes import Route
from nextclick.api.schemas import Query
from nextclick.runtime.probes import Health

Json = dict[str, Any]

_TOKENS = {Access.READ: "read_token", Access.EVENTS: "events_token", Access.ADMIN: "admin_token"}
_REFUSALS = {
    400: "The query or the body is invalid.",
    401: "The token is missing or unknown.",
    403: "The token does not open this route or, with none set, another site or a proxy sent the request.",
    404: "There is no such visitor.",
    408: "The body did not arrive in time.",
    413: "The body is too large.",
    415: "The body's Content-Encoding is neither gzip nor deflate.",
    503: "Kafka or Redis is away. Try again.",
}


def _parameters(query: type[Query]) -> list[Json]:
    whole = msgspec.json.schema_components([query])[1][query.__name__]
    parameters = []
    for name, schema in whole["properties"].items():
        if "anyOf" in schema:  # optional: a query has no null, and leaves the parameter out
            (schema,) = (option for option in schema["anyOf"] if option.get("type") != "null")
        about = {"description": schema.pop("description"), "required": name in whole["required"]}
        parameters.append({"name": name, "in": "query", **about, "schema": schema})
    return parameters


class _Writer:
    def __init__(self) -> None:
        self.schemas: Json = {}

    def content(self, *shapes: Any) -> Json:
        options, named = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
        self.schemas |= named
        return {"application/json": {"schema": {"anyOf": options} if len(options) > 1 else options[0]}}

    def response(self, description: str | None, shape: type) -> Json:
        return {"description": description, "content": self.content(shape)}

    def operation(self, route: Route) -> Json:
        refusals = sorted({400, 401, 403, 503, *route.errors, *((408, 413, 415) if route.body else ())})
        responses = {route.status: self.response(route.response.__doc__, route.response)}
        responses |= {status: self.response(_REFUSALS[status], Problem) for status in refusals}
        tokens = dict.fromkeys([_TOKENS[route.access], _TOKENS[Access.ADMIN]])
        operation: Json = {
            "operationId": route.handle.__name__,
            "summary": route.handle.__doc__,
            "security": [{token: []} for token in tokens],
            "parameters": _parameters(route.query),
            "responses": responses,
        }
        if route.body:
            operation["requestBody"] = {"required": True, "content": self.content(*one_or_many(route.body))}
        return operation

    def probes(self) -> Json:
        passes = self.response("It passes.", Health)
        text = {"description": "Prometheus's text format.", "content": {"text/plain": {}}}
        return {
            "/healthz": {"get": {"summary": "Pass while the process answers.", "responses": {200: passes}}},
            "/readyz": {"get": {"summary": "Pass while it can answer lists.", "responses": {200: passes}}},
            "/metrics": {"get": {"summary": "Show counts and latencies.", "responses": {200: text}}},
        }


def openapi_document(routes: Sequence[Route]) -> bytes:
    writer = _Writer()
    paths: Json = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = writer.operation(route)
    paths |= writer.probes()
    bearer = {"type": "http", "scheme": "bearer", "description": "Needed once the server has any token."}
    schemes = dict.fromkeys(_TOKENS.values(), bearer)
    return msgspec.json.encode(
        {
            "openapi": "3.1.0",
            "info": {"title": "nextclick", "version": version("nextclick")},
            "paths": paths,
            "components": {"schemas": writer.schemas, "securitySchemes": schemes},
        }
    )
