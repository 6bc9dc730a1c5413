"""Kafka's own jars, fetched with Maven."""

import os
import ssl
from pathlib import Path

from nextclick.stack import programs
from nextclick.stack.cache import cache_folder, fetch_once
from nextclick.stack.workspace import Workspace

KAFKA_VERSION = "4.3.2"
ARTIFACTS = [
    ("org.apache.kafka", "kafka_2.13", KAFKA_VERSION),
    ("org.apache.kafka", "kafka-tools", KAFKA_VERSION),
    ("org.slf4j", "slf4j-simple", "1.7.36"),
]
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def kafka_jars(java: Path) -> Path:
    """Return the folder of Kafka's jars, and download them on first use."""
    return fetch_once(
        f"kafka-{KAFKA_VERSION}", f"Apache Kafka {KAFKA_VERSION}", lambda draft: _download(java, draft)
    )


def _download(java: Path, target: Path) -> None:
    # With no JAVA_HOME, Maven runs on the first java of PATH.
    env = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"}
    env["PATH"] = os.pathsep.join([str(java.parent), *os.get_exec_path()])
    maven = programs.find(programs.MAVEN, env)
    with Workspace() as workspace:
        if java.is_relative_to(cache_folder()):
            env["MAVEN_OPTS"] = f"{_trust_system_authorities(java, workspace)} {env.get('MAVEN_OPTS', '')}"
        (workspace.folder / "pom.xml").write_text(_pom())
        options = [
            "-DincludeScope=runtime",
            f"-DoutputDirectory={target}",
            f"-Dmaven.repo.local={workspace.folder / 'repository'}",
        ]
        workspace.run(
            "Maven",
            [maven, "--batch-mode", "--quiet", *options, COPY_DEPENDENCIES],
            way_out="check the network, or name a proxy or mirror in ~/.m2/settings.xml",
            env=env,
        )


def _trust_system_authorities(java: Path, workspace: Workspace) -> str:
    """Return a JVM option to trust the system's CAs. conda-forge's JDK lacks a company proxy's."""
    authorities = ssl.create_default_context().get_ca_certs(binary_form=True)
    (workspace.folder / "system.pem").write_text("".join(map(ssl.DER_cert_to_PEM_cert, authorities)))
    workspace.run(
        "Java's certificate import",
        [java, Path(__file__).with_name("Truststore.java"), "system.pem", "trusted.jks"],
        way_out="put java 17 or newer on PATH",
    )
    return "-Djavax.net.ssl.trustStore=trusted.jks"


def _pom() -> str:
    dependencies = "".join(f"<dependency>{_coordinates(*artifact)}</dependency>" for artifact in ARTIFACTS)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{_coordinates('nextclick', 'stack', '1')}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )


def _coordinates(group: str, artifact: str, version: str) -> str:
    return f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"
