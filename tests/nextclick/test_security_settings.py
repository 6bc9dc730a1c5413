import pickle

import pytest

from nextclick.runtime.topics import topic_configs
from nextclick.settings import load_settings
from streams.errors import NextclickError
from streams.settings import KafkaSettings, StateSettings
from tests.support.secured import PASSWORD


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"kafka_username": "ann"}, "needs kafka_sasl and kafka_password"),
        ({"kafka_sasl": "plain", "kafka_password": PASSWORD}, "needs kafka_username"),
        ({"kafka_sasl": "gssapi"}, "scram-sha-256"),
        ({"kafka_key_file": "key.pem"}, "needs kafka_cert_file"),
        ({"kafka_ca_file": "ca.pem", "kafka_tls": "false"}, "kafka_tls is false"),
        ({"prefix": "shop a"}, "setting prefix"),
    ],
)
def test_incoherent_settings_are_refused(flags, cause):
    with pytest.raises(NextclickError, match=cause) as refusal:
        load_settings(flags)
    assert "\n" not in str(refusal.value) and "hunter" not in str(refusal.value)


def test_a_prefix_goes_once_before_the_names_that_are_not_set(monkeypatch):
    monkeypatch.setenv("NEXTCLICK_PREFIX", "a.")
    login = {"kafka_sasl": "plain", "kafka_username": "ann", "kafka_password": PASSWORD}
    settings = pickle.loads(pickle.dumps(load_settings({"catalog_topic": "catalog", **login})))
    assert [topic for topic in topic_configs(settings) if not topic.startswith("a.")] == ["catalog"]
    assert "kafka" not in settings.model_fields_set
    assert "hunter" not in repr(settings)
    assert StateSettings(prefix="a.").name == settings.name == "a.nextclick"
    assert StateSettings(prefix="a.", name="mine").name == "mine"
    assert KafkaSettings(**KafkaSettings(prefix="a.").model_dump()).clicks_topic == ("a.clicks",)
