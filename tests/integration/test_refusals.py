"""Conditions under which a worker refuses to run, and its error messages."""

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from nextclick.stack.redis import redis_node
from nextclick.stack.server import LOOPBACK, free_ports
from nextclick.stack.workspace import Workspace
from tests.support.installation import call, metric, probe
from tests.support.traffic import awkward_clicks


def refusal(site):
    done = site.run("worker", check=False)
    assert done.returncode == 1
    (line,) = [line for line in done.stderr.splitlines() if "no model in" not in line]
    return line


@pytest.mark.parametrize(("setting", "url"), [("kafka", "{}:{}"), ("redis", "redis://:hunter2@{}:{}")])
def test_an_unreachable_server(site, setting, url):
    (port,) = free_ports(1)
    site.settings[setting] = url.format(LOOPBACK, port)
    line = refusal(site)
    assert f"{LOOPBACK}:{port}" in line
    assert f"NEXTCLICK_{setting.upper()}" in line
    assert "hunter2" not in line


def test_a_wrong_password(site):
    with Workspace() as workspace:
        server = redis_node(workspace, free_ports(1)[0], ["--user", "shop", "on", ">right", "~*", "+@all"])
        server.start()
        server.wait_until_ready()
        site.settings["redis"] = f"redis://shop:hunter2@{server.address}"
        line = refusal(site)
    assert "refuses the password" in line
    assert "hunter2" not in line


def test_a_changed_partition_count_ends_a_running_worker_and_stops_the_next(site):
    (port,) = free_ports(1)
    worker = site.start_worker("--port", port)
    site.wait_for(lambda: probe(port, "/readyz") == 200)
    assert probe(port, "/healthz") == 200
    site.admin.create_partitions([NewPartitions(site.events, 6)])[site.events].result()
    assert worker.wait(60) == 1
    line = refusal(site)
    assert "from 4 to 6 partitions" in line
    assert "NEXTCLICK_NAME" in line
    assert line in site.log()


def test_a_worker_whose_lists_are_refused_is_never_ready_until_they_are_taken(site):
    (port,) = free_ports(1)
    site.create_topic(site.lists, 1, max_message_bytes="100")
    site.send(awkward_clicks(2000, visitors=50, seed=1))
    site.start_worker("--port", port)
    site.wait_for(lambda: f"while writing to {site.lists}" in site.log())
    statuses, faults = set(), metric(port, "nextclick_faults_total")

    def has_tried_again_thrice():
        statuses.add(call(port, "GET", "/readyz").status)
        return metric(port, "nextclick_faults_total") >= faults + 3

    site.wait_for(has_tried_again_thrice)
    assert statuses == {503}

    roomier = ConfigEntry("max.message.bytes", "20000", incremental_operation=AlterConfigOpType.SET)
    site.admin.incremental_alter_configs([ConfigResource("topic", site.lists, incremental_configs=[roomier])])
    site.wait_for(lambda: site.counts()["accepted"] == 2000 and probe(port, "/readyz") == 200)
