"""JSON responses, and the body that every error has."""

from collections.abc import Awaitable, Callable, Mapping

import msgspec
from aiohttp import web

from nextclick.runtime.probes import JSON_HEADERS

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Problem(msgspec.Struct):
    """Why a request was refused."""

    error: str


class RequestError(Exception):
    def __init__(self, status: int, cause: str, headers: Mapping[str, str] | None = None) -> None:
        self.status, self.cause, self.headers = status, cause, headers or {}

    def response(self) -> web.Response:
        # A cause may quote a header, whose stray bytes aiohttp keeps as lone surrogates.
        response = answer(Problem(self.cause.encode(errors="replace").decode()), self.status)
        response.headers.update(self.headers)
        return response


def answer(content: object, status: int = 200) -> web.Response:
    """Return a JSON response. Bytes are taken to be encoded JSON."""
    body = content if isinstance(content, bytes) else msgspec.json.encode(content)
    return web.Response(body=body, status=status, headers=JSON_HEADERS)
