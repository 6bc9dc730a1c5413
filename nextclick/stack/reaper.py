"""The script that clears a workspace: `python reaper.py PROCESS_GROUP FOLDER`.

It waits for a byte or for the end of its standard input. The kernel closes that pipe however the parent
ends, SIGKILL included.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

REMOVAL_ATTEMPTS = 50


def reap(process_group: int, folder: Path) -> None:
    # For a group of nothing but zombies, macOS reports a lack of permission.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process_group, signal.SIGKILL)
    # A dying server can still finish the call that creates a file.
    for _ in range(REMOVAL_ATTEMPTS):
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    # A service manager signals every process of a unit at once.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.buffer.read(1)
    reap(int(sys.argv[1]), Path(sys.argv[2]))
