"""Downloads that are made once, into the user's cache."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

from streams.errors import NextclickError


def cache_folder() -> Path:
    return user_cache_path("nextclick") / "stack"


def fetch_once(name: str, description: str, fill: Callable[[Path], None]) -> Path:
    """Return the cache's folder `name`. If it is missing, `fill` writes a draft, which is then renamed."""
    folder = cache_folder() / name
    if folder.exists():
        return folder
    draft = folder.with_name(f"{name}.partial")
    console = Console(stderr=True)
    console.print(f"Fetching {description} into {folder} (first start only)", markup=False, soft_wrap=True)
    progress = Progress(
        SpinnerColumn(),
        "{task.description}",
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    progress.add_task(description, total=None)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with progress, FileLock(folder.with_name(f"{name}.lock")):
            if not folder.exists():
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                fill(draft)
                draft.rename(folder)
    except OSError as error:
        raise NextclickError(
            f"{folder}: cannot store {description} ({error}); point XDG_CACHE_HOME at a writable folder"
        ) from error
    return folder
