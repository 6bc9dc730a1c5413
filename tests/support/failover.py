"""A Redis primary and its replica, reached through one address that moves, or through a Sentinel."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis import Redis, RedisError

from nextclick.stack import programs
from nextclick.stack.redis import redis_node
from nextclick.stack.server import LOOPBACK, Server, free_ports
from nextclick.stack.workspace import Command, Workspace

SERVICE = "shop"


def _command(server: Server, *words: object) -> object:
    with Redis(LOOPBACK, server.port, decode_responses=True) as client:
        return client.execute_command(*words)


def _wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while True:
        with suppress(RedisError):
            if condition():
                return
        if time.monotonic() > deadline:
            raise TimeoutError("the Redis servers did not reach the expected roles")
        time.sleep(0.05)


def _pipe(source: socket.socket, sink: socket.socket) -> None:
    with source, suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class Pair:
    """`url` leads new connections to the primary, and leaves open ones where they are, as a DNS name does."""

    def __init__(self, workspace: Workspace, listener: socket.socket) -> None:
        self._workspace, self._listener = workspace, listener
        self.primary, self.replica = (
            redis_node(workspace, port, ("--repl-diskless-sync-delay", "0")) for port in free_ports(2)
        )
        self.url = f"redis://{LOOPBACK}:{listener.getsockname()[1]}"
        self._sentinel: Server | None = None
        for server in (self.primary, self.replica):
            server.start()
            server.wait_until_ready()
        _command(self.replica, "REPLICAOF", LOOPBACK, self.primary.port)
        threading.Thread(target=self._forward, daemon=True).start()

    def _forward(self) -> None:
        with suppress(OSError):  # the listener was closed
            while client := self._listener.accept()[0]:
                server = socket.create_connection((LOOPBACK, self.primary.port))
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=_pipe, args=ends, daemon=True).start()

    def wait_for_replica(self) -> None:
        _wait_for(lambda: "connected" in str(_command(self.replica, "ROLE")))

    def fail_over(self, *, demote: bool = True) -> None:
        """Promote the replica. The old primary becomes its replica, or else goes on as a primary."""
        self.wait_for_replica()
        _command(self.replica, "REPLICAOF", "NO", "ONE")
        self.primary, self.replica = self.replica, self.primary
        if demote:
            _command(self.replica, "REPLICAOF", LOOPBACK, self.primary.port)

    def start_sentinel(self) -> str:
        """Start a Sentinel that watches the pair, and return the URL that goes through it."""
        self.wait_for_replica()
        (port,) = free_ports(1)
        config = self._workspace.folder / f"sentinel-{port}.conf"
        config.write_text(
            f"bind {LOOPBACK}\nport {port}\nsentinel monitor {SERVICE} {LOOPBACK} {self.primary.port} 1\n"
            f"sentinel down-after-milliseconds {SERVICE} 2000\nsentinel failover-timeout {SERVICE} 5000\n"
        )
        command: Command = [programs.find(programs.REDIS), config, "--sentinel"]
        self._sentinel = Server(f"sentinel-{port}", self._workspace, command, port, lambda: True)
        self._sentinel.start()
        self._sentinel.wait_until_ready()
        return f"redis+sentinel://{self._sentinel.address}/{SERVICE}"

    def fail_over_by_sentinel(self) -> None:
        """Kill the primary, wait until the Sentinel has promoted the replica, and start it as a replica."""
        assert self._sentinel
        with Redis(LOOPBACK, self._sentinel.port, decode_responses=True) as client:

            def sees(server: Server, role: str) -> bool:
                """Any other flag means that the Sentinel doubts the server, or is still failing over."""
                found: Any = [client.sentinel_master(SERVICE), *client.sentinel_slaves(SERVICE)]  # type: ignore
                return any((each["port"], each["flags"]) == (server.port, role) for each in found)

            self.wait_for_replica()
            _wait_for(lambda: sees(self.primary, "master") and sees(self.replica, "slave"))
            self.primary.process.kill()
            self.primary.process.wait()
            self.primary, self.replica = self.replica, self.primary
            _wait_for(lambda: sees(self.primary, "master"))
        self.replica.command = [*self.replica.command, "--replicaof", LOOPBACK, str(self.primary.port)]
        self.replica.start()
        self.replica.wait_until_ready()


@contextmanager
def replicated() -> Iterator[Pair]:
    with Workspace() as workspace, socket.create_server((LOOPBACK, 0)) as listener:
        yield Pair(workspace, listener)
