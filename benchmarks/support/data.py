"""Where the benchmarks' logs are."""

import os
from pathlib import Path

from streams.errors import NextclickError


def log_path(name: str) -> Path:
    path = Path(os.environ.get("BENCHMARK_DATA", "."), f"{name}.parquet").resolve()
    if not path.is_file():
        raise NextclickError(f"there is no {path}; set BENCHMARK_DATA to the folder that holds it")
    return path
