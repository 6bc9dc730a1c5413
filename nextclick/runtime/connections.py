"""Deadlines and limits for HTTP connections, so that clients that stall cannot lock others out."""

import asyncio
import logging
import resource
from contextlib import suppress
from operator import attrgetter
from time import monotonic
from typing import cast

from aiohttp import StreamReader, web
from aiohttp.typedefs import Handler

log = logging.getLogger("nextclick")

MAX_CONNECTIONS = 10_000
MAX_UNFINISHED_BYTES = 256 * 1024 * 1024  # of all the requests that have arrived in part
DEADLINE_S = 20.0  # for a client to send a request's headers, or to read a response
_CHECK_EVERY_S = 1.0
_WARN_EVERY_S = 60.0


def raise_file_limit() -> int:
    """Raise the soft limit on open files as far as is useful and allowed, and return it up to that."""
    wanted = 2 * MAX_CONNECTIONS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    with suppress(ValueError, OSError):  # macOS has a ceiling below its hard limit
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


class _Connection(asyncio.Protocol):
    """Passes everything on to aiohttp's protocol, and tracks what the connection is waiting for."""

    def __init__(self, connections: "Connections", http: asyncio.Protocol) -> None:
        self._connections = connections
        self.http = http
        self.transport: asyncio.Transport
        self.since = monotonic()  # when it opened, began its latest request, or was answered
        self.received = 0  # bytes since the last answer
        self.handling = False
        self._awaiting_head = True
        self._body: StreamReader | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.http.connection_made(transport)
        self._connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.discard(self)
        self.http.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        if not (self.handling or self.stalled):
            self._awaiting_head, self.since = True, monotonic()
        self.received += len(data)
        self.http.data_received(data)

    def pause_writing(self) -> None:
        self.http.pause_writing()

    def resume_writing(self) -> None:
        self.http.resume_writing()

    def begin_request(self, body: StreamReader) -> None:
        self.handling, self._awaiting_head, self._body = True, False, body

    def end_request(self) -> None:
        self.handling, self.received, self.since = False, 0, monotonic()
        if self._body and self._body.is_eof():
            self._body = None

    @property
    def stalled(self) -> bool:
        """Whether the client has yet to send the rest of a request, or to read an answer."""
        awaiting_body = self._body is not None and not self._body.is_eof()
        return self._awaiting_head or awaiting_body or self.transport.get_write_buffer_size() > 0


class Connections:
    """The open connections of one server. `track_request` must be a middleware of its application."""

    def __init__(self, file_limit: int) -> None:
        self._limit = min(MAX_CONNECTIONS, file_limit * 3 // 4)  # Kafka, Redis and the models need the rest
        self._open: dict[asyncio.Protocol, _Connection] = {}
        self._warned_at = -_WARN_EVERY_S

    def wrap(self, http: asyncio.Protocol) -> asyncio.Protocol:
        return _Connection(self, http)

    def add(self, connection: _Connection) -> None:
        self._open[connection.http] = connection
        if len(self._open) > self._limit:
            self._make_room()

    def discard(self, connection: _Connection) -> None:
        self._open.pop(connection.http, None)

    @web.middleware
    async def track_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if (connection := self._open.get(request.protocol)) is None:  # the client has gone
            return await handler(request)
        connection.begin_request(request.content)
        try:
            return await handler(request)
        finally:
            connection.end_request()

    async def drop_stalled(self) -> None:
        """Enforce the deadline and byte limit until cancelled. A handler that reads a body has a timeout."""
        while True:
            await asyncio.sleep(_CHECK_EVERY_S)
            overdue, unfinished_bytes = monotonic() - DEADLINE_S, 0
            stalled = [connection for connection in self._open.values() if connection.stalled]
            for connection in sorted(stalled, key=attrgetter("received")):
                unfinished_bytes += connection.received
                late = connection.since < overdue and not connection.handling
                if late or unfinished_bytes > MAX_UNFINISHED_BYTES:
                    self._drop(connection)

    def _make_room(self) -> None:
        """Drop stalled connections before idle ones, oldest first, and none that waits for its answer."""
        waiting = [each for each in self._open.values() if each.stalled or not each.handling]
        waiting.sort(key=attrgetter("since"))
        older = waiting[: len(waiting) * 3 // 4 + 1]  # the newest have had no time to send a request
        older.sort(key=lambda connection: not connection.stalled)
        for connection in older[: self._limit // 16 + 1]:  # many at once, so that the sorting is rare
            self._drop(connection)
        if monotonic() - self._warned_at >= _WARN_EVERY_S:
            self._warned_at = monotonic()
            log.warning("%d HTTP connections are open, the limit; closing stalled and idle ones", self._limit)

    def _drop(self, connection: _Connection) -> None:
        self.discard(connection)
        connection.transport.abort()  # close() would wait for the client to read what is buffered
