import random
import ssl
import traceback

import pytest
import trustme
from confluent_kafka.schema_registry.json_schema import JSONSerializer

from nextclick.settings import load_settings
from nextclick.stack.server import free_ports
from streams.clicks.decoder import ClickDecoder
from streams.clicks.settings import ClickSettings
from streams.errors import NextclickError
from streams.schemas import decoder
from streams.schemas.decoder import SchemaDecoder
from streams.schemas.errors import RegistryError
from streams.settings import KafkaSettings
from tests.support.registry import VALUE, record_of, running_registry

JSON_SCHEMA = {"schemaType": "JSON", "schema": "{}"}


def read(value, url, **settings):
    named = {f"schema_registry_{name}": text for name, text in settings.items()}
    return SchemaDecoder(KafkaSettings(schema_registry=url, **named)).as_json(value)


def test_json_schema_framing(registry, clicks):
    serializer = JSONSerializer('{"title": "Click", "type": "object"}', registry.client())
    value = serializer({"user_id": "ana", "item_id": "lamp"}, VALUE)
    assert clicks([value, None], "item_id", "event_type") == [("lamp", "view"), ("", "empty")]


def test_with_no_registry_the_setting_is_named():
    (row,) = ClickDecoder(ClickSettings()).decode([b"\0\0\0\0\7\6ana"], [0], 0).to_pylist()
    assert row["event_type"] == "no_registry"
    assert "set schema_registry" in row["query"]


def test_an_unknown_id_is_asked_for_once_and_again_later(registry, clicks, monkeypatch):
    value = b'\0\0\0\0\1{"user_id": "ana", "item_id": "lamp"}'
    assert clicks([value] * 100, "event_type") == [("unknown_schema",)] * 100
    assert len(registry.gets) == 1
    registry.add(JSON_SCHEMA)
    monkeypatch.setattr(decoder.time, "monotonic", lambda now=decoder.time.monotonic: now() + 11)
    assert clicks([value], "event_type") == [("view",)]


def test_garbage_neither_floods_the_registry_nor_shuts_out_a_new_schema(registry, clicks):
    good = registry.avro(record_of("C", user="string", item="string"), {"user": "ana", "item": "lamp"})
    generator = random.Random(0)
    garbage = [b"\0" + generator.randbytes(20) for _ in range(2000)]
    assert clicks([*garbage, good], "event_type") == [("unknown_schema",)] * 2000 + [("view",)]
    assert len(registry.gets) == 101


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ((503, {}), "is unavailable"),
        ((429, {}), "is unavailable"),
        ((403, {"error_code": 40301}), "refuses the login"),
        ((404, {"error_code": 404}), "check the address"),
        ((404, "a proxy's page"), "check the address"),
        ((302, {}), "check the address"),
        ((200, "a login page"), "does not answer as a registry"),
    ],
)
def test_a_failing_registry_rejects_no_click_and_gets_a_pause(failure, cause, registry, clicks):
    value, registry.failure = registry.add(JSON_SCHEMA) + b"{}", failure
    for _ in range(20):
        with pytest.raises(RegistryError, match=cause):
            clicks([value], "event_type")
    assert len(registry.gets) < 20


def test_a_registry_that_is_down_is_named():
    (port,) = free_ports(1)
    with pytest.raises(RegistryError, match=f"schema registry at 127.0.0.1:{port} does not answer"):
        read(b"\0\0\0\0\1", f"http://127.0.0.1:{port}")


def test_known_schemas_are_read_through_an_outage(registry, schemas):
    value = registry.add(JSON_SCHEMA) + b"{}"
    assert schemas.may_block([b"{}", None, value])
    schemas.as_json(value)
    registry.failure = 503, {}
    assert not schemas.may_block([b"{}", None, value])
    assert schemas.as_json(value) == b"{}"


def test_basic_auth(registry):
    value, registry.login = registry.add(JSON_SCHEMA) + b"{}", "key:hunter2:é/@"
    assert read(value, registry.url, username="key", password="hunter2:é/@") == b"{}"
    wrong = "hunter3"
    with pytest.raises(RegistryError, match="NEXTCLICK_SCHEMA_REGISTRY_USERNAME") as refusal:
        read(value, registry.url, username="key", password=wrong)
    shown = "".join(traceback.format_exception(refusal.value))
    assert wrong not in shown
    assert "Basic" not in shown


def test_tls_with_a_private_authority_and_a_client_certificate(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(
        own := str(tmp_path / "own.pem")
    )
    with running_registry(context) as registry:
        value = registry.add(JSON_SCHEMA) + b"{}"
        assert read(value, registry.url, ca_file=ca, cert_file=own) == b"{}"
        with pytest.raises(RegistryError, match=r"untrusted .* NEXTCLICK_SCHEMA_REGISTRY_CA_FILE"):
            read(value, registry.url, cert_file=own)
        with pytest.raises(RegistryError):
            read(value, registry.url, ca_file=ca)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"schema_registry": "https://key:hunter2@host"}, "schema_registry_password"),
        ({"schema_registry": "host:8081"}, "write one URL"),
        ({"schema_registry": "http://a:1,http://b:2"}, "write one URL"),
        ({"schema_registry": "http://host", "schema_registry_password": "hunter2"}, "set both"),
        ({"schema_registry": "http://host", "schema_registry_ca_file": "ca.pem"}, "https://"),
    ],
)
def test_wrong_settings_are_refused_without_showing_a_secret(flags, cause):
    with pytest.raises(NextclickError, match=cause) as refusal:
        load_settings(flags)
    assert "hunter2" not in str(refusal.value)
