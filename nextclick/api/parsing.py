"""Reading a request's query and body, within their limits."""

import asyncio
import gzip
import zlib
from functools import cache
from io import BytesIO
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from nextclick.api.responses import RequestError
from nextclick.api.schemas import MAX_ENTRIES, Query
from streams.clicks.json_records import without_lone_surrogates
from streams.events import MAX_ID_BYTES

_BODY_TIMEOUT_S = 30
_MAX_PARAMETERS = 1000

Q = TypeVar("Q", bound=Query)
T = TypeVar("T")


@cache
def _repeatable(shape: type[Query]) -> dict[str, bool]:
    return {field.name: field.default == () for field in msgspec.structs.fields(shape)}


def _pairs(request: web.Request) -> list[tuple[str, str]]:
    # `request.query` replaces invalid UTF-8, so it could read two different ids as the same.
    text = request.rel_url.raw_query_string
    try:
        text.encode()
        return parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=_MAX_PARAMETERS)
    except UnicodeError:
        raise RequestError(400, "query: not valid UTF-8") from None
    except ValueError:
        raise RequestError(400, f"query: more than {_MAX_PARAMETERS} parameters") from None


def read_query(request: web.Request, shape: type[Q]) -> Q:
    repeatable = _repeatable(shape)
    given: dict[str, Any] = {}
    for name, text in _pairs(request):
        if name not in repeatable:
            raise RequestError(400, f"query: no parameter {name[:40]!r} among ({', '.join(repeatable)})")
        if len(text.encode()) > MAX_ID_BYTES:
            raise RequestError(400, f"query: {name} is longer than {MAX_ID_BYTES:,} bytes")
        if repeatable[name]:
            given.setdefault(name, []).append(text)
        elif name in given:
            raise RequestError(400, f"query: {name} is given twice")
        else:
            given[name] = text
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise RequestError(400, f"query: {error}") from None


def _decompressed(body: bytes, encoding: str, limit: int) -> bytes:
    """Decompress a body by its Content-Encoding, and stop after `limit` bytes."""
    if encoding in ("", "identity"):
        return body
    if encoding == "gzip":
        return gzip.GzipFile(fileobj=BytesIO(body)).read(limit)
    if encoding == "deflate":
        return zlib.decompressobj().decompress(body, limit)
    raise RequestError(415, f"body: Content-Encoding is {encoding[:40]!r}; send gzip, deflate or none")


async def _read_body(request: web.Request) -> bytes:
    limit, encoding = request.client_max_size, request.headers.get("Content-Encoding", "").lower()
    try:
        if (request.content_length or 0) <= limit:
            async with asyncio.timeout(_BODY_TIMEOUT_S):
                body = _decompressed(await request.read(), encoding, limit + 1)
            if len(body) <= limit:
                return body
    except web.HTTPRequestEntityTooLarge:
        pass
    except TimeoutError:
        raise RequestError(408, f"body: not complete after {_BODY_TIMEOUT_S} s") from None
    except (OSError, EOFError, zlib.error, HttpProcessingError, web.RequestPayloadError):
        raise RequestError(400, "body: cut short, or not encoded as its headers say") from None
    raise RequestError(413, f"body: larger than {limit} bytes; send it in parts")


def one_or_many(shape: Any) -> tuple[Any, Any]:
    """Return the two types that a body may have: one `shape`, or an array of them."""
    return shape, Annotated[list[shape], msgspec.Meta(max_length=MAX_ENTRIES)]


async def read_entries(request: web.Request, shape: type[T]) -> list[T]:
    """Read a body that holds one `shape` or an array of them."""
    body = without_lone_surrogates(await _read_body(request))
    one, many = one_or_many(shape)
    try:
        if body.lstrip().startswith(b"["):
            return list(msgspec.json.decode(body, type=many))
        return [msgspec.json.decode(body, type=one)]
    except msgspec.DecodeError as error:
        raise RequestError(400, f"body: {error}") from None
    except UnicodeError:
        raise RequestError(400, "body: not valid UTF-8") from None
    except RecursionError:
        raise RequestError(400, "body: nested too deeply") from None
