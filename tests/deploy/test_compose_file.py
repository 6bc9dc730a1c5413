"""What docker-compose.yml and the Dockerfile declare. No container is run."""

import re

import pytest

from nextclick.settings import Settings
from tests.deploy.local_compose import DOCKERFILE, compose_services


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return compose_services(tmp_path_factory.mktemp("compose"))


def test_every_service_has_a_health_check_and_named_volumes(services):
    assert set(services) == {"kafka", "redis", "worker", "api", "archiver", "trainer"}
    for service in services.values():
        assert service["healthcheck"]["test"]
        assert {mount["type"] for mount in service["volumes"]} == {"volume"}


def test_ports_are_published_on_loopback_only(services):
    published = {
        (name, port.get("host_ip")) for name, service in services.items() for port in service.get("ports", ())
    }
    assert published == {("kafka", "127.0.0.1"), ("redis", "127.0.0.1"), ("api", "127.0.0.1")}


def test_addresses_are_those_that_are_listened_on(services):
    variables, (port,) = services["api"]["environment"], services["api"]["ports"]
    assert (variables["NEXTCLICK_HOST"], variables["NEXTCLICK_PORT"]) == ("0.0.0.0", str(port["target"]))
    advertised = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert f"INTERNAL://{variables['NEXTCLICK_KAFKA']}" in advertised


def test_variables_are_settings_and_none_is_a_token(services):
    names = {name for service in services.values() for name in service.get("environment", ())}
    settings = set(re.findall(r"NEXTCLICK_(\w+)", " ".join([*names, DOCKERFILE])))
    assert settings <= set(map(str.upper, Settings.model_fields)) - {
        "ADMIN_TOKEN",
        "READ_TOKEN",
        "EVENTS_TOKEN",
    }


def test_the_image_is_not_root_and_owns_its_volumes(services):
    assert re.findall(r"(?m)^USER (.*)", DOCKERFILE) == ["1000:1000"]
    owned = re.search(r"install -d -o nextclick -g nextclick (.*)", DOCKERFILE)[1].split()
    for service in (service for service in services.values() if "build" in service):
        assert "user" not in service
        assert {mount["target"] for mount in service["volumes"]} <= set(owned)


def test_the_image_compiles_once_its_processor_and_cache_are_fixed():
    before, after = DOCKERFILE.split("\nRUN nextclick compile\n")
    for variable in ("NUMBA_CPU_NAME=", "NUMBA_CPU_FEATURES=", "XDG_CACHE_HOME="):
        assert variable in before
        assert variable not in after
