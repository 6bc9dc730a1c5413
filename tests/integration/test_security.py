"""TLS, logins, ACLs and prefixes, against servers that demand them."""

import asyncio
import json

import pytest
from confluent_kafka.admin import ConfigResource

from nextclick.cli.main import main
from nextclick.runtime.topics import topic_configs
from nextclick.settings import load_settings
from nextclick.stack.server import free_ports
from streams.errors import NextclickError
from streams.settings import StateSettings
from streams.state.checks import check_rights
from streams.state.store import StateStore
from streams.transport.kafka.cluster import Cluster, Topic
from streams.transport.redis.client import RedisAwayError, connect
from streams.visitors.behaviour import SessionRules
from tests.support.installation import Installation, call, probe
from tests.support.secured import secured_servers


@pytest.fixture(scope="module")
def secured():
    with secured_servers() as running:
        yield running


@pytest.fixture
def operator(secured, tmp_path):
    return Installation(secured.address("PLAINTEXT"), "", tmp_path)


def ensure(flags, configs=None):
    settings = load_settings(flags)

    async def run():
        async with Cluster.connect(settings) as cluster:
            return await cluster.ensure(topic_configs(settings) if configs is None else configs)

    return asyncio.run(run())


def refusal(action, *arguments):
    with pytest.raises(NextclickError) as raised:
        action(*arguments)
    assert "hunter" not in str(raised.value)
    return raised.value


def config_of(operator, topic):
    (described,) = operator.admin.describe_configs([ConfigResource("topic", topic)]).values()
    return {key: entry.value for key, entry in described.result().items()}


def kafka_flags(secured, listener, mechanism, host=None, **changes):
    flags = secured.login("owner", mechanism) if mechanism else {"kafka_ca_file": secured.file("ca")}
    flags["kafka"] = f"{host}:{secured.ports[listener]}" if host else secured.address(listener)
    for name, value in changes.items():
        flags[f"kafka_{name}"] = secured.file(value) if value and name.endswith("file") else value
    return flags


UNENCRYPTED = {"tls": False, "ca_file": None}


@pytest.mark.parametrize(
    ("listener", "mechanism", "changes"),
    [
        ("SASL_SSL", "PLAIN", {}),
        ("SASL_SSL", "scram-sha-256", {}),
        ("SASL_SSL", "Scram-SHA-512", {}),
        ("SASL_PLAINTEXT", "plain", UNENCRYPTED),
        ("SSL", None, {"cert_file": "client", "key_file": "client-key"}),
        ("SSL", None, {"cert_file": "client-both"}),
    ],
)
def test_each_kafka_login_can_send(secured, operator, tmp_path, listener, mechanism, changes):
    (log := tmp_path / "log.csv").write_text("user_id,item_id,timestamp\nann,kettle,1700000000\n")
    flags = kafka_flags(secured, listener, mechanism, **changes) | {"prefix": f"shop-{operator.name}."}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items() if value]
    assert main(["send", str(log), *words, *(["--no-kafka-tls"] if "tls" in changes else [])]) == 0
    assert [click["item_id"] for click in operator.read(f"shop-{operator.name}.clicks")] == ["kettle"]


@pytest.mark.parametrize(
    ("listener", "mechanism", "changes", "cause"),
    [
        ("SASL_SSL", "plain", {"password": "hunter3"}, "refuses the username or password"),
        ("SASL_SSL", "scram-sha-256", {"password": "hunter3"}, "refuses the username or password"),
        ("SASL_SSL", "plain", {"ca_file": "other-ca"}, "untrusted certificate"),
        ("SASL_SSL", "plain", {"ca_file": None}, "untrusted certificate"),
        ("SASL_SSL", "plain", {"host": "localhost"}, "another host name"),
        ("SASL_SSL", "plain", UNENCRYPTED, "expects TLS"),
        ("SASL_SSL", None, {}, "not logged in"),
        ("SASL_PLAINTEXT", None, UNENCRYPTED, "not logged in"),
        ("SASL_PLAINTEXT", "plain", {"ca_file": None}, "NEXTCLICK_KAFKA_TLS=false"),
        ("SASL_PLAINTEXT", "scram-sha-512", UNENCRYPTED, "does not offer scram-sha-512"),
        ("PLAINTEXT", None, {}, "expects plain text"),
        ("PLAINTEXT", "plain", UNENCRYPTED, "takes no SASL"),
        ("SSL", None, UNENCRYPTED, "expects TLS"),
        ("SSL", None, {}, "client certificate"),
        ("SSL", None, {"cert_file": "stranger-both"}, "client certificate"),
        ("SSL", None, {"ca_file": "absent"}, "CA_FILE cannot be read"),
        ("SSL", None, {"cert_file": "client", "key_file": "stranger-key"}, "KEY_FILE cannot be read"),
    ],
)
def test_kafka_says_why_it_refuses_a_connection(secured, listener, mechanism, changes, cause):
    assert cause in str(refusal(ensure, kafka_flags(secured, listener, mechanism, **changes), {}))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"password": "hunter3"}, "refuses the password"),
        ({"ssl_ca_certs": "other-ca"}, "untrusted certificate"),
        ({"ssl_ca_certs": None}, "untrusted certificate"),
        ({"ssl_ca_certs": "absent"}, "check the PEM files"),
        ({"ssl_keyfile": "stranger-key"}, "check the PEM files"),
        ({"host": "localhost"}, "another host name"),
        ({"ssl_certfile": None, "ssl_keyfile": None}, "client certificate"),
        ({"ssl_certfile": "stranger", "ssl_keyfile": "stranger-key"}, "client certificate"),
        ({"port": "cluster", "user": "slotless"}, "cluster|slots"),
    ],
)
def test_redis_says_why_it_refuses_a_connection(secured, changes, cause):
    error = refusal(connect, secured.redis(**changes), 10)
    assert cause in str(error)
    assert not isinstance(error, RedisAwayError)


def test_the_wrong_scheme_for_a_redis_port(secured):
    assert "rediss://" in str(refusal(connect, f"redis://{secured.address('redis')}", 1))
    assert "TLS" in str(refusal(connect, secured.redis("redis-plain"), 0.2))


@pytest.mark.parametrize("port", ["redis", "cluster"])
def test_what_a_redis_user_lacks_is_named_before_anything_is_written(secured, port):
    def state(user, prefix):
        return StateSettings(redis=secured.redis(port, user), prefix=prefix)

    check_rights(state("shop", "shop-r."))
    assert "denies ZADD on" in str(refusal(check_rights, state("lacking", "shop-r.")))
    assert "keys other.nextclick:*" in str(refusal(check_rights, state("shop", "other.")))
    store = StateStore(state("shop", "shop-r."))
    assert [
        store.claim(partition, Topic("id", 4), SessionRules(1, 1, 1)).offset for partition in range(4)
    ] == [0] * 4
    store.check_eviction()
    assert store.states(list("abcdefgh"), 4)[0] == [b""] * 8


def test_a_redis_user_who_may_not_choose_a_database_is_told_so(secured):
    state = StateSettings(redis=secured.redis().replace("?", "/1?"), prefix="shop-r.")
    assert "denies SELECT on" in str(refusal(check_rights, state))


def test_a_broker_that_is_down_gets_its_replicas(secured, operator):
    for topic, flags, replicas in (("shop-fit", {}, 2), ("shop-single", {"replicas": 1}, 1)):
        ensure(secured.login("owner") | flags, {topic: {}})
        cluster = operator.admin.list_topics(topic, timeout=30)
        assert list(cluster.brokers) == [1]
        assert {len(partition.replicas) for partition in cluster.topics[topic].partitions.values()} == {
            replicas
        }
    too_many = secured.login("owner") | {"replicas": 3}
    assert "NEXTCLICK_REPLICAS" in str(refusal(ensure, too_many, {"shop-triple": {}}))


def test_a_config_that_the_cluster_refuses_is_left_out_alone(secured, operator, caplog):
    wanted = {"cleanup.policy": "compact", "segment.bytes": 1, "delete.retention.ms": 12345}
    ensure(secured.login("owner"), {"shop-picky": wanted})
    config = config_of(operator, "shop-picky")
    assert (config["cleanup.policy"], config["delete.retention.ms"]) == ("compact", "12345")
    assert "without segment.bytes=1, which" in caplog.text


@pytest.mark.parametrize("prefix", ["shop-missing.", "hidden."])
def test_all_missing_topics_are_listed_with_what_they_need(secured, prefix):
    flags = secured.login("tenant") | {"prefix": prefix}
    _, *lines = str(refusal(ensure, flags)).splitlines()
    assert [line.split(":")[0].strip() for line in lines] == list(topic_configs(load_settings(flags)))
    assert any(f"{prefix}nextclick-erasures: partitions=1 cleanup.policy=compact" in line for line in lines)


def test_topics_that_would_lose_records_are_warned_of_where_that_can_be_seen(secured, operator, caplog):
    def warnings(user):
        caplog.clear()
        ensure(secured.login(user) | {"prefix": "shop-w.", "partitions": 1})
        return {record.args[0]: record.args[1] for record in caplog.records if record.name == "nextclick"}

    operator.create_topic("shop-w.nextclick-events", 1, cleanup_policy="compact", retention_ms="60000")
    operator.create_topic("shop-w.catalog", 1, cleanup_policy="compact")
    operator.create_topic("shop-w.nextclick-erasures", 1)
    operator.create_topic("shop-w.sessions", 1, cleanup_policy="compact")
    lossy = {
        "shop-w.nextclick-events": "cleanup.policy=compact retention.ms=60000",
        "shop-w.catalog": "delete.retention.ms=86400000",
        "shop-w.nextclick-erasures": "cleanup.policy=delete",
    }
    assert warnings("owner") == lossy
    assert warnings("owner") == lossy  # and none of those that it has just created
    assert warnings("tenant") == {}


def test_two_installations_share_secured_servers_and_nothing_crosses(secured, tmp_path):
    """shop-a creates its topics. shop-b may not, and finds them made."""

    def installation(prefix, user, item):
        (folder := tmp_path / user).mkdir()
        site = Installation(secured.address("PLAINTEXT"), secured.redis(), folder)
        site.name = f"{prefix}nextclick"
        site.settings = secured.login(user) | {"redis": site.redis, "prefix": prefix, "partitions": 2}
        rows = [f"{visitor},{item}{n},{1700000000 + n}" for visitor in ("ann", "bob") for n in range(3)]
        (folder / "log.csv").write_text("\n".join(["user_id,item_id,timestamp", *rows]))
        return site

    def items(lists):
        return {item["item_id"][:-1] for one in lists for item in one["items"]}

    with installation("shop-a.", "owner", "tea") as a, installation("shop-b.", "tenant", "tent") as b:
        ensure({"kafka": secured.address("PLAINTEXT"), "prefix": "shop-b.", "partitions": 2})
        (port,) = free_ports(1)
        for site in (a, b):
            site.start_worker()
            site.run("send", "log.csv", "--end-now")
        b.start_server(port)
        for site, item in ((a, "tea"), (b, "tent")):
            site.wait_for(lambda site=site: site.counts()["accepted"] == 6)
            assert items(site.read(f"{site.settings['prefix']}recommendations")) == {item}
            assert site.visitor("ann")["session"]["events"] == 3

        b.wait_for(lambda: probe(port, "/readyz") == 200)
        click = json.dumps({"user_id": "bob", "item_id": "tent9"}).encode()
        assert call(port, "POST", "/v1/events", click, {"Content-Type": "application/json"}).status == 202
        b.wait_for(lambda: b.counts()["accepted"] == 7)
        assert items([call(port, "GET", "/v1/recommendations?user_id=ann").json()]) == {"tent"}

        b.run("forget", "ann")
        b.wait_for(lambda: b.visitor("ann") is None)
        assert (a.visitor("ann")["session"]["events"], a.counts()["accepted"]) == (3, 6)
        for word in ("hunter", "Traceback", "denies", "Authorization", "permissions", "loses records"):
            assert word not in a.log() + b.log()


def test_without_the_topic_of_posted_events_all_else_works(secured, tmp_path):
    """The user may not create topics, and has those that release 0.2.0 needed."""
    flags = {"prefix": "shop-b.old.", "partitions": 1}
    configs = topic_configs(settings := load_settings(flags))
    del configs[settings.posted]
    ensure(flags | {"kafka": secured.address("PLAINTEXT")}, configs)
    with Installation(secured.address("PLAINTEXT"), secured.redis(), tmp_path) as site:
        site.name, site.settings = settings.name, secured.login("tenant") | {"redis": site.redis} | flags
        site.start_worker()
        site.send([{"user_id": "ann", "item_id": "tea"}], settings.clicks_topic[0])
        site.start_server(port := free_ports(1)[0])
        site.wait_for(lambda: site.counts()["accepted"] == 1)
        reply = call(port, "POST", "/v1/events", b'{"user_id": "ann", "item_id": "tea"}')
        assert (reply.status, settings.posted in reply.json()["error"]) == (503, True)
        assert site.log().count("events cannot be posted") == 2
