import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from shutil import which
from typing import NamedTuple

import pyarrow.parquet as pq
import pytest
from testcontainers.compose import DockerCompose

from nextclick.demo.shop import generate_clicks
from nextclick.stack import local_stack
from nextclick.stack.server import LOOPBACK, free_ports
from tests.support.installation import Installation
from tests.support.s3 import BUCKET, running_s3
from tests.support.traffic import START_MS

ROOT = Path(__file__).parent.parent
# Parallel runs start these files first, so that none of them is left running alone at the end.
LONGEST_FIRST = [
    "test_faults.py",
    "test_pipeline.py",
    "test_compose_running.py",
    "test_catalog_and_erasure.py",
    "test_security.py",
    "test_unattended.py",
    "test_http.py",
    "test_released.py",
    "test_dirty_traffic.py",
    "test_erasure_ledger.py",
    "test_demo.py",
]


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the files that have the most tests


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Fill the kernel cache before a parallel run, or every process would compile the same kernels."""
    subprocess.run([sys.executable, "-m", "nextclick", "compile"], cwd=ROOT)  # a failure shows in the tests


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        places = {name: place for place, name in enumerate(LONGEST_FIRST)}
        items.sort(key=lambda item: places.get(item.path.name, len(places)))


class Servers(NamedTuple):
    kafka: str
    redis: str


@pytest.fixture(scope="session")
def servers():
    """A real Kafka and Redis, shared within a test process: use topics, groups and keys of your own."""
    with compose_stack() if docker_engine_runs() else local_stack() as running:
        yield Servers(running.kafka, running.redis)


@pytest.fixture(scope="session")
def s3_server():
    with running_s3() as variables:
        yield variables


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The URL of an empty prefix on a real S3 server, which this process and its children can reach."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{secrets.token_hex(4)}"


@pytest.fixture(params=["folder", "bucket"])
def location(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "bucket" else str(tmp_path / "store")


def docker_engine_runs():
    return bool(which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def compose_stack():
    kafka_port, redis_port = free_ports(2)
    with pytest.MonkeyPatch.context() as patch:
        # A project name of its own keeps the teardown away from a developer's containers and volumes.
        patch.setenv("COMPOSE_PROJECT_NAME", f"nextclick-test-{kafka_port}")
        patch.setenv("KAFKA_PORT", str(kafka_port))
        patch.setenv("REDIS_PORT", str(redis_port))
        compose = DockerCompose(ROOT, services=["kafka", "redis"])
        try:
            compose.start()
            yield Servers(f"{LOOPBACK}:{kafka_port}", f"redis://{LOOPBACK}:{redis_port}/0")
        finally:
            # With no services named, the project's network and volumes go too.
            DockerCompose(ROOT).stop()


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
