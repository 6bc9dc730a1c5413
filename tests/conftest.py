import subprocess
from contextlib import contextmanager
from pathlib import Path
from shutil import which
from typing import NamedTuple

import pytest
from testcontainers.compose import DockerCompose

from nextclick.stack import local_stack
from nextclick.stack.server import LOOPBACK, free_ports

ROOT = Path(__file__).parent.parent


class Servers(NamedTuple):
    kafka: str
    redis: str


@pytest.fixture(scope="session")
def servers():
    """A real Kafka and Redis, shared by all tests: use topics, groups and keys of your own."""
    with compose_stack() if docker_engine_runs() else local_stack() as running:
        yield Servers(running.kafka, running.redis)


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
