"""Exporting the source of a release from git, to run it beside this checkout."""

import io
import subprocess
import tarfile
from pathlib import Path

from streams.errors import NextclickError
from tests.support.installation import CHECKOUT

LAST_RELEASE = "5aa5f9a"  # 0.2.0


def export(commit: str, folder: Path) -> Path:
    """Write the commit's files into `folder`, and return it."""
    done = subprocess.run(["git", "archive", "--end-of-options", commit], cwd=CHECKOUT, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode().strip()
        raise NextclickError(f"git cannot export {commit} ({cause}); name a commit, in a full clone")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder
