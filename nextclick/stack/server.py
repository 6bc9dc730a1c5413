"""One server process on a loopback port."""

import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from nextclick.stack.workspace import Command, Workspace
from streams.errors import NextclickError

LOOPBACK = "127.0.0.1"
START_TIMEOUT_S = 120
POLL_INTERVAL_S = 0.05


def free_ports(count: int) -> list[int]:
    """Return distinct loopback ports that nothing listens on."""
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@dataclass
class Server:
    """A server process on `port`. After a restart it has the same port and data."""

    name: str
    workspace: Workspace
    command: Command
    port: int
    answers: Callable[[], bool]
    """Returns whether the server responds to a request in its own protocol."""
    process: subprocess.Popen[bytes] = field(init=False)

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    def start(self) -> None:
        self.process = self.workspace.spawn(self.name, self.command)

    def wait_until_ready(self, timeout_s: float = START_TIMEOUT_S) -> None:
        deadline = time.monotonic() + timeout_s
        while not (self._listens() and self.answers()):
            self.check_alive()
            if time.monotonic() > deadline:
                raise self._error(f"gave no answer in {timeout_s:g} s")
            time.sleep(POLL_INTERVAL_S)

    def check_alive(self) -> None:
        status = self.process.poll()
        if status is not None:
            raise self._error(f"was ended by signal {-status}" if status < 0 else f"exited with {status}")

    def _listens(self) -> bool:
        # Clients log an error for each refused connection, so check with a bare socket first.
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0

    def _error(self, what: str) -> NextclickError:
        return NextclickError(
            f"{self.name} at {self.address} {what} (its log: {self.workspace.cause(self.name)}); "
            "check free memory and temporary disk space, then start again"
        )
