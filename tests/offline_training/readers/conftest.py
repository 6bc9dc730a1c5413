from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from offline_training.readers import read_log
from streams.clicks.settings import ClickSettings


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Save text, bytes or columns (as Parquet), and return the clicks read from it and the report."""
    monkeypatch.chdir(tmp_path)

    def save_and_read(content, **settings):
        if isinstance(content, dict):
            pq.write_table(pa.table(content), "log")
        else:
            Path("log").write_bytes(content.encode() if isinstance(content, str) else content)
        log = read_log(["log"], ClickSettings(**settings))
        columns = log.events.select(["user_id", "item_id", "event_type", "timestamp"]).to_pydict()
        return list(zip(*columns.values(), strict=True)), log.report()

    return save_and_read
