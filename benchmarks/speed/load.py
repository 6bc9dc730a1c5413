"""A light HTTP load generator: prepared requests over kept-alive loopback connections."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple, cast

from nextclick.stack.server import LOOPBACK

_LAST_ANSWER_S = 10


class Answer(NamedTuple):
    request: int  # its place among the paths
    seconds: float  # since it was due
    status: int
    body: bytes


class _Connection(asyncio.Protocol):
    """Carries one request at a time."""

    def __init__(self, answered: Callable[["_Connection", Answer], None]) -> None:
        self._answered = answered
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def send(self, request: int, text: bytes, due: float) -> None:
        self._request, self._due = request, due
        self.transport.write(text)

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, ended, body = self._received.partition(b"\r\n\r\n")
        if ended and len(body) == int(head.partition(b"Content-Length:")[2].partition(b"\r")[0]):
            self._received = b""
            self._answered(
                self, Answer(self._request, time.perf_counter() - self._due, int(head[9:12]), body)
            )


class _Client:
    """Sends the paths in turn. A request that finds no free connection waits, and its clock runs."""

    def __init__(self, paths: Sequence[str], token: str) -> None:
        headers = f"Host: {LOOPBACK}\r\nAuthorization: Bearer {token}\r\n"
        self._texts = [f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode() for path in paths]
        self._waiting: deque[tuple[int, float]] = deque()
        self.idle: deque[_Connection] = deque()
        self.answers: list[Answer] = []
        self.requested = 0
        self.repeat_until = 0.0

    def request(self, due: float) -> None:
        self._waiting.append((self.requested % len(self._texts), due))
        self.requested += 1
        self._send()

    def answered(self, connection: _Connection, answer: Answer) -> None:
        self.answers.append(answer)
        self.idle.append(connection)
        if (now := time.perf_counter()) < self.repeat_until:
            self.request(now)
        self._send()

    def _send(self) -> None:
        while self.idle and self._waiting:
            request, due = self._waiting.popleft()
            self.idle.pop().send(request, self._texts[request], due)

    async def finish(self) -> list[Answer]:
        deadline = time.perf_counter() + _LAST_ANSWER_S
        while missing := self.requested - len(self.answers):
            if time.perf_counter() > deadline:
                raise RuntimeError(f"{missing} of {self.requested} requests got no answer")
            await asyncio.sleep(0.001)
        return self.answers


class Load(NamedTuple):
    port: int
    token: str
    paths: Sequence[str]
    connections: int

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[_Client]:
        client, connect = _Client(self.paths, self.token), asyncio.get_running_loop().create_connection
        opened = [
            await connect(lambda: _Connection(client.answered), LOOPBACK, self.port)
            for _ in range(self.connections)
        ]
        client.idle.extend(connection for _, connection in opened)
        try:
            yield client
        finally:
            for transport, _ in opened:
                transport.close()

    async def closed_loop(self, seconds: float) -> tuple[list[Answer], float]:
        """Send on each connection as soon as it has its answer. Return the answers and the time taken."""
        async with self._client() as client:
            started = time.perf_counter()
            client.repeat_until = started + seconds
            for _ in range(self.connections):
                client.request(started)
            await asyncio.sleep(seconds)
            return await client.finish(), time.perf_counter() - started

    async def open_loop(self, per_second: int, seconds: float) -> list[Answer]:
        """Send on a fixed schedule, however slow the answers are."""
        async with self._client() as client:
            started = time.perf_counter()
            for number in range(round(per_second * seconds)):
                due = started + number / per_second
                if (early := due - time.perf_counter()) > 0:
                    await asyncio.sleep(max(early, 0.001))  # uvloop would spin on a shorter wait
                client.request(min(due, time.perf_counter()))  # a timer can fire early
            return await client.finish()
