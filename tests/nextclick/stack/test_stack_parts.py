import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nextclick.stack import cache, programs
from nextclick.stack.kafka import kafka_node, new_cluster_id
from nextclick.stack.redis import redis_node
from nextclick.stack.server import LOOPBACK, Server, free_ports
from nextclick.stack.workspace import Workspace, cause_in
from streams.errors import NextclickError


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda _: tmp_path / "cache")


def test_concurrent_starts_fetch_once(empty_cache):
    fills = []

    def fill(draft):
        fills.append(draft)
        time.sleep(0.2)
        (draft / "jar").write_text("whole")

    def start(_):
        return (cache.fetch_once("thing", "a thing", fill) / "jar").read_text()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(start, range(3))) == ["whole"] * 3
    assert len(fills) == 1


def test_interrupted_fetch_is_made_again_from_nothing(empty_cache):
    def interrupted(draft):
        (draft / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.fetch_once("thing", "a thing", interrupted)
    folder = cache.fetch_once("thing", "a thing", lambda draft: (draft / "whole").touch())

    assert [path.name for path in folder.iterdir()] == ["whole"]


def test_unusable_cache_names_the_way_out(empty_cache, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(NextclickError, match="XDG_CACHE_HOME"):
        cache.fetch_once("thing", "a thing", print)


@pytest.mark.parametrize(
    ("program", "answer", "is_used"),
    [
        (programs.JAVA, "openjdk 17.0.15 2025-04-15", True),
        (programs.JAVA, "java 25 2025-09-16 LTS", True),
        (programs.JAVA, "openjdk 11.0.2 2019-01-15", False),
        (programs.JAVA, "Unrecognized option: --version", False),
        (programs.MAVEN, "Apache Maven 3.8.7", True),
        (programs.MAVEN, "Apache Maven 3.6.0", False),
        (programs.REDIS, "Redis server v=6.2.0 sha=00000000:0", True),
        (programs.REDIS, "Redis server v=6.0.16 sha=00000000:0", False),
    ],
)
def test_program_on_path_is_used_only_if_new_enough(tmp_path, monkeypatch, program, answer, is_used):
    on_path = tmp_path / program.command
    on_path.write_text(f"#!/bin/sh\necho '{answer}'\n")
    on_path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "fetch_once", lambda *_: tmp_path / "cached")

    assert programs.find(program) == (on_path if is_used else tmp_path / "cached/bin" / program.command)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (
            "ERROR exiting\nKafkaException: no\nCaused by: one\n\tat a.B\nCaused by: two\n\tat c.D",
            "Caused by: two",
        ),
        ("[ERROR] not resolved:\n[ERROR] \tno route\n[ERROR] see the help", "[ERROR] not resolved: no route"),
        ("starting\nready\n\n", "ready"),
        ("", "its log is empty"),
    ],
)
def test_cause_is_the_most_telling_line(log, cause):
    assert cause_in(log) == cause


@pytest.mark.parametrize(
    "node",
    [
        redis_node,
        lambda workspace, port: kafka_node(workspace, new_cluster_id(), 1, port, {1: free_ports(1)[0]}),
    ],
    ids=["redis", "kafka"],
)
def test_server_whose_port_is_taken_says_so(node):
    with Workspace() as workspace, socket.socket() as taken:
        taken.bind((LOOPBACK, 0))
        server = node(workspace, taken.getsockname()[1])
        server.start()
        with pytest.raises(NextclickError, match=f"{server.address} exited .*Address already in use"):
            server.wait_until_ready()


def test_silent_server_times_out_and_is_ended():
    with Workspace() as workspace:
        server = Server("sleeper", workspace, ["sleep", "60"], free_ports(1)[0], answers=lambda: False)
        server.start()
        with pytest.raises(NextclickError, match="gave no answer"):
            server.wait_until_ready(timeout_s=0.1)
    assert server.process.returncode == -9


def test_only_a_program_that_must_be_fetched_needs_the_stack_extra(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NextclickError, match=r"^redis-server 6\.2 or newer is not on PATH.*\[stack\].*$"):
        programs.find(programs.REDIS)

    (cached := cache.cache_folder() / "redis-server-8").mkdir(parents=True)
    assert programs.find(programs.REDIS) == cached / "bin/redis-server"
