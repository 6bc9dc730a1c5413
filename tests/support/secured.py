"""A Kafka and Redis servers that demand TLS, passwords and ACLs, with generated certificates."""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
import trustme
from confluent_kafka import admin as kafka
from cryptography.hazmat.primitives import serialization

from nextclick.stack import programs
from nextclick.stack.kafka import kafka_node, new_cluster_id
from nextclick.stack.redis import redis_node
from nextclick.stack.server import LOOPBACK, free_ports
from nextclick.stack.workspace import Workspace
from tests.support.servers import form_cluster

PASSWORD = "hunter2,=/@"
# As in docs/security.md.
REDIS_COMMANDS = "get mget set del hget hmget hgetall hset hincrby zadd zrem zcard zrangebyscore eval info"
CLUSTER_COMMANDS = "cluster|slots command"


@dataclass
class Secured:
    folder: Path
    ports: dict[str, int]

    def address(self, listener):
        return f"{LOOPBACK}:{self.ports[listener]}"

    def file(self, name):
        return str(self.folder / f"{name}.pem")

    def login(self, user, mechanism="scram-sha-512"):
        return {
            **{"kafka": self.address("SASL_SSL"), "kafka_ca_file": self.file("ca")},
            **{"kafka_sasl": mechanism, "kafka_username": user, "kafka_password": PASSWORD},
        }

    def redis(self, port="redis", user="shop", password=PASSWORD, host=LOOPBACK, **files):
        files = {"ssl_ca_certs": "ca", "ssl_certfile": "client", "ssl_keyfile": "client-key"} | files
        options = urlencode({option: self.file(name) for option, name in files.items() if name})
        return f"rediss://{user}:{quote(password, safe='')}@{host}:{self.ports[port]}?{options}"


def _write_certificates(secured):
    ours, other = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(secured.file("ca"))
    other.cert_pem.write_to_path(secured.file("other-ca"))
    for name, authority in (("server", ours), ("client", ours), ("stranger", other)):
        leaf = authority.issue_cert(LOOPBACK, common_name=name)
        # Java reads a key only as PKCS #8.
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        Path(secured.file(name)).write_bytes(certificate := leaf.cert_chain_pems[0].bytes())
        Path(secured.file(f"{name}-key")).write_bytes(key)
        Path(secured.file(f"{name}-both")).write_bytes(key + certificate)


def _brokers(workspace, secured):
    """The plain listener is the administrator's. The second broker is only there to be stopped."""
    ports, cluster_id = secured.ports, new_cluster_id()
    names = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")
    listeners = ",".join(f"{name}://{secured.address(name)}" for name in names)
    module = "org.apache.kafka.common.security.{}LoginModule required {};"
    plain = module.format("plain.Plain", f'user_owner="{PASSWORD}"')
    scram = module.format("scram.Scram", "")
    first = {
        "listeners": f"{listeners},CONTROLLER://{secured.address('controller')}",
        "advertised.listeners": listeners,
        "listener.security.protocol.map": ",".join(["CONTROLLER:PLAINTEXT", *(f"{n}:{n}" for n in names)]),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        **{"ssl.keystore.type": "PEM", "ssl.keystore.location": secured.file("server-both")},
        **{"ssl.truststore.type": "PEM", "ssl.truststore.location": secured.file("ca")},
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:.*CN=client.*/owner/,DEFAULT",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": plain,
    }
    second = {
        "process.roles": "broker",
        "listeners": f"PLAINTEXT://{secured.address('second')}",
        "controller.quorum.voters": f"1@{secured.address('controller')}",
    }
    for node, port, overrides in ((1, "PLAINTEXT", first), (2, "second", second)):
        yield kafka_node(workspace, cluster_id, node, ports[port], {node: ports["controller"]}, overrides)


def _redis(workspace, secured, name, commands, *options):
    def user(name, keys, commands):
        return ["--user", name, "on", f">{PASSWORD}", keys, *(f"+{command}" for command in commands.split())]

    tls = ["--tls-port", str(secured.ports[name]), "--tls-ca-cert-file", secured.file("ca")]
    tls += ["--tls-cert-file", secured.file("server"), "--tls-key-file", secured.file("server-key")]
    users = user("shop", "~shop-*", commands) + user("lacking", "~*", commands.replace("zadd", ""))
    users += user("slotless", "~*", REDIS_COMMANDS)
    with pytest.MonkeyPatch.context() as patch:
        if b"tls-cert-file" not in programs.find(programs.REDIS).read_bytes():
            patch.setattr(programs, "REDIS", replace(programs.REDIS, oldest=(999,)))  # so conda-forge's
        return redis_node(workspace, secured.ports[f"{name}-plain"], [*tls, *users, *options])


def _enrol(secured):
    """`owner` may create topics under its prefix, and `tenant` only use those that are there."""
    admin = kafka.AdminClient({"bootstrap.servers": secured.address("PLAINTEXT"), "log_level": 0})
    rights = [("owner", "TOPIC", "shop-", ("READ", "WRITE", "CREATE", "DESCRIBE_CONFIGS"))]
    rights += [("owner", "GROUP", "shop-", ("READ",)), ("tenant", "GROUP", "shop-b.", ("READ",))]
    rights += [("tenant", "TOPIC", "shop-", ("READ", "WRITE"))]
    prefixed, allow = kafka.ResourcePatternType.PREFIXED, kafka.AclPermissionType.ALLOW
    acls = [
        kafka.AclBinding(kind, prefix, prefixed, f"User:{user}", "*", operation, allow)
        for user, kind, prefix, operations in rights
        for operation in operations
    ]
    for done in admin.create_acls(acls).values():
        done.result()
    for user, mechanism in (("owner", "256"), ("owner", "512"), ("tenant", "512")):
        info = kafka.ScramCredentialInfo(kafka.ScramMechanism[f"SCRAM_SHA_{mechanism}"], 4096)
        change = kafka.UserScramCredentialUpsertion(user, info, PASSWORD.encode())
        admin.alter_user_scram_credentials([change])[user].result()


@contextmanager
def secured_servers():
    """Two brokers of which one is down, a Redis, and a Redis Cluster of two."""
    names = ["PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT", "controller", "second", "redis", "redis-plain"]
    names += [f"{node}{port}" for node in ("cluster", "peer") for port in ("", "-plain", "-bus")]
    with Workspace() as workspace:
        secured = Secured(workspace.folder, dict(zip(names, free_ports(len(names)), strict=True)))
        _write_certificates(secured)
        servers = [_redis(workspace, secured, "redis", REDIS_COMMANDS, "--requirepass", "unknown")]
        for node in ("cluster", "peer"):
            options = ["--cluster-enabled", "yes", "--tls-cluster", "yes"]
            options += ["--cluster-port", str(secured.ports[f"{node}-bus"])]
            servers.append(_redis(workspace, secured, node, f"{REDIS_COMMANDS} {CLUSTER_COMMANDS}", *options))
        for server in servers:
            server.start()
        for broker in _brokers(workspace, secured):
            broker.start()
            servers.append(broker)
        for server in servers[:3]:
            server.wait_until_ready()
        form_cluster(servers[1:3], secured.ports["cluster-bus"])
        for server in servers[3:]:
            server.wait_until_ready()
        servers[-1].process.terminate()
        servers[-1].process.wait()
        _enrol(secured)
        yield secured
