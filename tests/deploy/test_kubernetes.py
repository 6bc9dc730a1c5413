"""The objects that kustomize builds from the overlay in docs/deploying.md. No cluster is run."""

import re
import shutil
import subprocess

import pytest
import yaml

from nextclick.cli import main as cli
from nextclick.settings import Settings, load_settings
from nextclick.stack.programs import Program, find
from tests.deploy.local_compose import ROOT

KUSTOMIZE = Program("kustomize", r"v([\d.]+)", (5,), "kustomize", "5")
MANUAL = (ROOT / "docs" / "deploying.md").read_text()
COMMANDS = {"worker": "worker", "api": "serve", "archiver": "archive", "trainer": "train"}


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    shutil.copytree(ROOT / "deploy" / "kubernetes", folder / "deploy" / "kubernetes")
    (overlay := folder / "my-shop").mkdir()
    (overlay / "kustomization.yaml").write_text(re.search(r"(?s)```yaml\n(.*?)```", MANUAL)[1])
    built = yaml.safe_load_all(subprocess.check_output([find(KUSTOMIZE), "build", overlay]))
    return {(found["kind"], found["metadata"]["name"]): found for found in built}


@pytest.fixture(scope="module")
def config(objects):
    ((name, data),) = [
        (name, found["data"]) for (kind, name), found in objects.items() if kind == "ConfigMap"
    ]
    return name, data


@pytest.fixture(params=COMMANDS)
def component(request):
    return request.param


@pytest.fixture
def pod(objects, component):
    return objects["Deployment", f"nextclick-{component}"]["spec"]["template"]


@pytest.fixture
def container(pod):
    (only,) = pod["spec"]["containers"]
    return only


def test_arguments_are_a_real_command(component, container):
    assert cli._parser().parse_args(container["args"]).function.endswith(f":run_{COMMANDS[component]}")
    assert container["image"].startswith("registry.example.com/")


def test_variables_are_real_settings_with_valid_values(container, config):
    name, data = config
    variables = {*data, *(variable["name"] for variable in container["env"])}
    assert variables <= {f"NEXTCLICK_{setting.upper()}" for setting in Settings.model_fields}
    load_settings({key.removeprefix("NEXTCLICK_").lower(): value for key, value in data.items()})
    assert {"configMapRef": {"name": name}} in container["envFrom"]
    for variable in container["env"]:
        if wanted := variable["valueFrom"].get("configMapKeyRef"):
            assert (wanted["name"], wanted["key"] in data) == (name, True)


def test_secrets_are_only_named_and_the_manual_creates_them(objects, container):
    assert "Secret" not in {kind for kind, _ in objects}
    commands = MANUAL.replace("\\\n", "")
    for variable in container["env"]:
        if wanted := variable["valueFrom"].get("secretKeyRef"):
            assert re.search(rf"secret generic {wanted['name']} .*{wanted['key']}=", commands)


def test_probes_and_scrapes_go_to_the_port_that_is_listened_on(pod, container, config):
    _, data = config
    assert data["NEXTCLICK_HOST"] == "0.0.0.0"
    assert container["ports"] == [{"name": "http", "containerPort": int(data["NEXTCLICK_PORT"])}]
    for kind, path in {"startup": "/healthz", "readiness": "/readyz", "liveness": "/healthz"}.items():
        assert container[f"{kind}Probe"]["httpGet"] == {"path": path, "port": "http"}
    assert pod["metadata"]["annotations"]["prometheus.io/port"] == data["NEXTCLICK_PORT"]
    assert pod["spec"]["enableServiceLinks"] is False


def test_pods_are_confined_and_limited(objects, pod, container):
    assert pod["spec"]["securityContext"]["runAsNonRoot"] is True
    assert ("ServiceAccount", pod["spec"]["serviceAccountName"]) in objects
    assert container["securityContext"]["readOnlyRootFilesystem"] is True
    assert [mount["mountPath"] for mount in container["volumeMounts"]] == ["/tmp"]
    assert {bound: set(amounts) for bound, amounts in container["resources"].items()} == {
        "requests": {"cpu", "memory"},
        "limits": {"cpu", "memory"},
    }


def test_the_service_selects_the_api_alone(objects, component, pod):
    selector = objects["Service", "nextclick"]["spec"]["selector"]
    assert (selector.items() <= pod["metadata"]["labels"].items()) == (component == "api")


@pytest.mark.parametrize("single", ["archiver", "trainer"])
def test_two_never_run_at_once(objects, single):
    spec = objects["Deployment", f"nextclick-{single}"]["spec"]
    assert (spec["replicas"], spec["strategy"]) == (1, {"type": "Recreate"})
