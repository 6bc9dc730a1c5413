"""Clients that stall, against a server of this test's own on loopback."""

import asyncio
import socket
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, closing, suppress

import pytest
import uvloop
from aiohttp import web

from nextclick.runtime import connections
from nextclick.runtime.listening import listening
from nextclick.stack.server import LOOPBACK, free_ports
from tests.support.installation import call

PATIENCE_S = 60
STALLS = {
    "nothing": b"",
    "half a head": b"GET / HTTP/1.1\r\nHo",
    "half a second head": None,
    "half a body": b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999\r\n\r\n{",
    "an unread answer": b"GET /large HTTP/1.1\r\nHost: a\r\n\r\n",
}
LARGE = bytes(16 << 20)


class Server:
    def __init__(self, port):
        self.port, self.clients = port, ExitStack()
        self.entered, self.released = asyncio.Event(), asyncio.Event()

    async def handle(self, request):
        with suppress(ConnectionError):
            await request.read()
        if request.path == "/slow":
            self.entered.set()
            await self.released.wait()
        return web.Response(body=LARGE if request.path == "/large" else b"done")

    async def connect(self):
        reader, writer = await asyncio.open_connection(LOOPBACK, self.port)
        self.clients.enter_context(closing(writer))
        return reader, writer

    async def request(self, client, path="/"):
        client[1].write(f"GET {path} HTTP/1.1\r\nHost: a\r\n\r\n".encode())
        await client[0].readuntil(b"done")

    async def stall(self, how):
        reader, writer = client = await self.connect()
        if STALLS[how] is None:
            await self.request(client)
        writer.write(STALLS["half a head"] if STALLS[how] is None else STALLS[how])
        if how == "an unread answer":
            await reader.readline()
        return client


@asynccontextmanager
async def running():
    server, app = Server(*free_ports(1)), web.Application(client_max_size=0)
    app.router.add_route("*", "/{path:.*}", server.handle)
    async with asyncio.timeout(PATIENCE_S), listening(app, LOOPBACK, server.port, shutdown_timeout=0.1):
        with server.clients:
            yield server


async def until_dropped(client):
    """Write a byte at a time, and read no answer, until the server resets the connection."""
    with suppress(ConnectionError, RuntimeError):
        while True:
            client[1].write(b"x")
            await client[1].drain()
            await asyncio.sleep(0.01)


@pytest.fixture(autouse=True)
def frequent_checks(monkeypatch):
    monkeypatch.setattr(connections, "_CHECK_EVERY_S", 0.01)
    monkeypatch.setattr(connections, "DEADLINE_S", 10 * PATIENCE_S)


@pytest.mark.parametrize("how", STALLS)
def test_at_the_limit_the_stalled_go_and_the_idle_and_the_waiting_stay(monkeypatch, how):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 8)

    async def run():
        async with running() as server:
            await server.request(idle := await server.connect())
            waiting = asyncio.create_task(server.request(await server.connect(), "/slow"))
            await server.entered.wait()
            stalled = [await server.stall(how) for _ in range(12)]
            await until_dropped(stalled[0])
            await server.request(await server.connect())
            await server.request(idle)
            server.released.set()
            await waiting

    uvloop.run(run())


def test_idle_connections_make_room_for_new_ones(monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 8)

    async def run():
        async with running() as server:
            await server.request(oldest := await server.connect())
            for _ in range(10):
                for client in [await server.connect(), await server.connect()]:
                    await server.request(client)
            assert await oldest[0].read() == b""

    uvloop.run(run())


@pytest.mark.parametrize("how", [how for how in STALLS if how != "half a body"])
def test_past_the_deadline_the_stalled_go_and_the_idle_and_the_waiting_stay(monkeypatch, how):
    async def run():
        async with running() as server:
            await server.request(idle := await server.connect())
            waiting = asyncio.create_task(server.request(await server.connect(), "/slow"))
            await server.entered.wait()
            stalled = await server.stall(how)
            monkeypatch.setattr(connections, "DEADLINE_S", 0.1)
            await (stalled[0].read() if how == "nothing" else until_dropped(stalled))
            monkeypatch.setattr(connections, "DEADLINE_S", PATIENCE_S)
            await server.request(idle)
            server.released.set()
            await waiting

    uvloop.run(run())


def test_past_the_byte_limit_the_largest_unfinished_request_goes(monkeypatch):
    monkeypatch.setattr(connections, "MAX_UNFINISHED_BYTES", 10_000)

    async def run():
        async with running() as server:
            small, large = await server.stall("half a head"), await server.stall("half a body")
            large[1].write(bytes(10_000))
            await until_dropped(large)
            small[1].write(b"st: a\r\n\r\n")
            await small[0].readuntil(b"done")

    uvloop.run(run())


PROBES = """
import asyncio, resource, sys, uvloop
from prometheus_client import CollectorRegistry
from nextclick.runtime.probes import serving_probes
from streams.transport.consumer.progress import Progress

async def serve():
    async with serving_probes("127.0.0.1", int(sys.argv[1]), Progress(), CollectorRegistry()):
        print(resource.getrlimit(resource.RLIMIT_NOFILE)[0], flush=True)
        await asyncio.Event().wait()

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 256))
uvloop.run(serve())
"""


def test_more_stalled_connections_than_files_do_not_hold_the_probes_down():
    (port,) = free_ports(1)
    with ExitStack() as stack:
        command = [sys.executable, "-c", PROBES, str(port)]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(process.kill)
        soft_limit = int(process.stdout.readline())
        for _ in range(400):
            stack.enter_context(socket.create_connection((LOOPBACK, port))).sendall(STALLS["half a head"])
        assert call(port, "GET", "/metrics").status == 200
        assert soft_limit == 256
