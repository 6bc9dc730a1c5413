import shutil

import pyarrow.parquet as pq
import pytest

from benchmarks.rig import Installation
from benchmarks.traffic import START_MS
from nextclick.demo.shop import generate_clicks


@pytest.fixture
def site(servers, tmp_path):
    with Installation(servers.kafka, servers.redis, tmp_path, partitions=4) as installation:
        yield installation


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A folder with a generated shop's history, its later clicks, and a model of the history."""
    folder = tmp_path_factory.mktemp("shop")
    clicks = generate_clicks(2000, START_MS).select(["user_id", "item_id", "event_type", "timestamp"])
    pq.write_table(clicks.slice(0, 12_000), folder / "history.parquet")
    pq.write_table(clicks.slice(12_000), folder / "later.parquet")
    Installation("", "", folder).run("train", "history.parquet")
    return folder


@pytest.fixture
def trained_site(site, shop):
    shutil.copytree(shop, site.folder, dirs_exist_ok=True)
    return site
