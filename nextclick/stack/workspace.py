"""A temporary folder and child processes that are removed when this process ends."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from nextclick.stack import reaper
from streams.errors import NextclickError

Command = Sequence[str | Path]

LOG_TAIL_LINES = 200
ERROR_LINE = re.compile(
    r"\b(ERROR|FATAL)\b|^(Caused by:|Error|Exception)|(Exception|Error):|[Ff]ailed|Can't|Could not"
)


class Workspace:
    """Holds processes and their files; both are gone after the `with` block, or if this process dies."""

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="nextclick-stack-"))
        # An idle leader keeps the process group alive while servers come and go. Outside the terminal's
        # group, they get no Ctrl-C before their clients have finished.
        self._leader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0)
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, str(self._leader.pid), self.folder],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        self._processes: list[subprocess.Popen[bytes]] = []
        return self

    def __exit__(self, *_: object) -> None:
        # A byte, because a forked child of this process would hold the pipe open.
        self._reaper.communicate(b".")
        self._leader.communicate()
        for process in self._processes:
            process.wait()

    def spawn(
        self, name: str, command: Command, env: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        """Start `command` in the folder, with its output in the log called `name`."""
        with self._log(name).open("wb") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                process_group=self._leader.pid,
            )
        self._processes.append(process)
        return process

    def run(self, name: str, command: Command, way_out: str, env: Mapping[str, str] | None = None) -> None:
        """Run `command` and wait. If it fails, raise an error that gives the cause and then `way_out`."""
        if self.spawn(name, command, env).wait() != 0:
            raise NextclickError(f"{name} failed: {self.cause(name)}; {way_out}")

    def cause(self, name: str) -> str:
        """Return the line of the log `name` that best says what went wrong."""
        return cause_in(self._log(name).read_text(errors="replace"))

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"


def cause_in(log: str) -> str:
    """Return a Java trace's deepest cause, else the first error line near the end, else the last line."""
    # Maven ends a line with a colon and gives the reason on the next.
    log = re.sub(r":\n\[ERROR\]\s+", ": ", log)
    lines = [line.strip() for line in log.splitlines()[-LOG_TAIL_LINES:] if line.strip()]
    causes = [line for line in lines if line.startswith("Caused by:")]
    errors = [line for line in lines if ERROR_LINE.search(line)]
    return (causes[-1:] or errors[:1] or lines[-1:] or ["its log is empty"])[0]
