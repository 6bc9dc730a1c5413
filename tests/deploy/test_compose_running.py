"""The Compose services from empty volumes to a live model, with the examples as their only clients."""

import json
import os
import subprocess
import sys
from itertools import product
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from inference.model.store import ModelStore
from nextclick.demo.shop import generate_clicks
from tests.deploy.local_compose import ROOT, LocalCompose
from tests.support.installation import Installation, call, probe
from tests.support.traffic import START_MS

# The cache opens a kernel's .nbc file to load it, and a draft of that file to save it.
NOTE_KERNELS = """
import os, sys

def note(event, arguments):
    if event == "open" and ".nbc" in str(arguments[0]):
        with open(os.environ["KERNEL_NOTES"], "a") as notes:
            print(str(arguments[0]).partition(".nbc")[0], file=notes)

sys.addaudithook(note)
"""


def noting_kernels(folder, notes):
    (folder / "sitecustomize.py").write_text(NOTE_KERNELS)
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]), "KERNEL_NOTES": str(notes)}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """The kernels that `nextclick compile` leaves in the cache. It ignores the user's settings."""
    folder = tmp_path_factory.mktemp("compile")
    settings = {"NEXTCLICK_MODELS": str(folder / "models"), "NEXTCLICK_FIELD": "user_id=client"}
    variables = os.environ | settings | noting_kernels(folder, folder / "kernels")
    subprocess.run([sys.executable, "-m", "nextclick", "compile"], env=variables, cwd=folder, check=True)
    assert not (folder / "models").exists()
    return set((folder / "kernels").read_text().splitlines())


@pytest.fixture(scope="module")
def stack(servers, compiled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    with Installation(servers.kafka, servers.redis, folder) as site:
        names = {name: value for name, value in site.settings.items() if name.endswith(("name", "_topic"))}
        dot_env = {f"NEXTCLICK_{name.upper()}": value for name, value in names.items()}
        dot_env["NEXTCLICK_ARCHIVE_EVERY"] = "1s"
        compose = LocalCompose(site, dot_env, noting_kernels(folder, folder / "kernels"))
        assert not compose.healthy("worker")
        compose.up(*compose.services)
        yield compose


@pytest.fixture
def compose(stack):
    """Every service is running, also after a test that stopped them."""
    stack.up(*(stack.services.keys() - stack.processes.keys()))
    return stack


@pytest.fixture(scope="module")
def lists(stack):
    """What the example consumer prints before there are enough clicks for a model, and after."""
    site, printed = stack.site, stack.site.folder / "lists.jsonl"
    topics = {"NEXTCLICK_CLICKS_TOPIC": site.clicks, "NEXTCLICK_RECOMMENDATIONS_TOPIC": site.lists}
    variables = os.environ | {"NEXTCLICK_KAFKA": site.kafka, **topics}

    def produce(*visitors):
        subprocess.run([sys.executable, ROOT / "examples/producer.py", *visitors], env=variables, check=True)

    def read():
        return [json.loads(line) for line in printed.read_text().split("\n")[:-1]]

    def a_new_visitor_meets_a_model():
        produce("1")
        return any(answer["model"] for answer in read())

    with printed.open("w") as out:
        consumer = [sys.executable, ROOT / "examples/consumer.py"]
        site.workers.append(subprocess.Popen(consumer, env=variables, stdout=out))
    produce("40")
    stack.wait_for(lambda: len(read()) == 200)
    before = read()
    produce()
    stack.wait_for(a_new_visitor_meets_a_model)
    return SimpleNamespace(before=before, after=[answer for answer in read() if answer["model"]])


def call_api(compose, method, path, body=None, token=None):
    token = token or (compose.volume("token") / "admin").read_text().strip()
    headers = {"Authorization": f"Bearer {token}"}
    return call(compose.ports["api"], method, path, body and json.dumps(body).encode(), headers)


def served_model(compose):
    return call_api(compose, "GET", "/v1/recommendations?user_id=new").json()["model"]


def serves_current_model(compose):
    return served_model(compose) == ModelStore(str(compose.volume("models"))).current()


def test_lists_come_before_there_is_a_model(lists):
    assert {answer["model"] for answer in lists.before} == {None}
    assert len({answer["user_id"] for answer in lists.before}) == 40
    assert max(len(answer["items"]) for answer in lists.before) == 10  # partitions come in any order


def test_a_first_model_goes_live_with_only_clicks_arriving(compose, lists):
    assert (compose.volume("models") / lists.after[0]["model"]).is_dir()
    compose.wait_for(lambda: serves_current_model(compose))
    compose.wait_for(lambda: all(map(compose.healthy, compose.services)))


def test_every_service_answers_the_paths_that_kubernetes_probes(compose):
    for port, path in product(compose.ports.values(), ("/healthz", "/readyz", "/metrics")):
        compose.wait_for(lambda port=port, path=path: probe(port, path) == 200)


def test_the_api_makes_a_private_token(compose):
    assert (compose.volume("token") / "admin").stat().st_mode & 0o777 == 0o600
    assert call_api(compose, "GET", "/v1/recommendations?user_id=u").status == 200
    assert probe(compose.ports["api"], "/v1/recommendations?user_id=u") == 401


def test_the_trainer_trains_on_a_folder_of_old_logs(compose, lists, tmp_path):
    clicks = generate_clicks(300, START_MS).select(["user_id", "item_id", "event_type", "timestamp"])
    pq.write_table(clicks, tmp_path / "old.parquet")
    version = compose.run("trainer", "train", tmp_path, "--force").strip()
    assert version != lists.after[0]["model"]
    assert (compose.volume("models") / version).is_dir()
    compose.wait_for(lambda: serves_current_model(compose))
    assert served_model(compose) != lists.after[0]["model"]


def test_services_use_only_kernels_that_compile_provides(compose, lists, compiled):
    user_id = lists.before[0]["user_id"]
    for request in [
        ("PUT", "/v1/catalog", {"item_id": "sku-1", "title": "Red hat", "categories": ["hats"]}),
        ("POST", "/v1/events", {"user_id": user_id, "query": "hat"}),
        ("GET", f"/v1/recommendations?user_id={user_id}&category=hats&exclude=sku-2&diversity=0.5"),
        ("GET", "/v1/similar?item_id=sku-1"),
        ("GET", f"/v1/features?user_id={user_id}"),
        ("DELETE", f"/v1/users?user_id={user_id}"),
    ]:
        compose.wait_for(lambda request=request: call_api(compose, *request).status in (200, 202))
    assert "0 rejected" in compose.run("worker", "check", "--topic", compose.site.clicks)
    used = set((compose.site.folder / "kernels").read_text().splitlines())
    assert any("run_job" in kernel for kernel in used)
    assert sorted(used - compiled) == []


def test_services_stop_in_time_and_leave_nothing_outside_their_volumes(compose, lists):
    assert {name: compose.stop(name) for name in compose.services} == dict.fromkeys(compose.services, 0)
    assert list(compose.home.iterdir()) == []
