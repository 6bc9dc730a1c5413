"""An Apache Kafka node that is both broker and controller."""

import asyncio
import base64
import uuid
from collections.abc import Mapping

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from nextclick.stack import programs
from nextclick.stack.jars import kafka_jars
from nextclick.stack.server import LOOPBACK, Server
from nextclick.stack.workspace import Command, Workspace

SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "num.partitions": 4,
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    # The default takes 128 MB of the heap.
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
    "num.network.threads": 2,
    "num.io.threads": 2,
}
JVM_FLAGS = [
    "-Xms256m",
    "-Xmx768m",
    # On two cores, the optimising compiler and a concurrent collector cost more CPU than they save.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:+ExitOnOutOfMemoryError",
    # These two keep the JVM's own files inside the workspace.
    "-XX:-UsePerfData",
    "-Djava.io.tmpdir=.",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
]


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def kafka_node(
    workspace: Workspace,
    cluster_id: str,
    node_id: int,
    port: int,
    controller_ports: Mapping[int, int],
    overrides: Mapping[str, object] = {},
) -> Server:
    """Format a node's storage and return it unstarted. `controller_ports` lists all nodes, by id."""
    java = programs.find(programs.JAVA)
    jvm: Command = [java, *JVM_FLAGS, "-cp", kafka_jars(java) / "*"]
    name = f"kafka-{node_id}"
    voters = [f"{voter}@{LOOPBACK}:{voter_port}" for voter, voter_port in controller_ports.items()]
    settings = SETTINGS | {
        "node.id": node_id,
        "offsets.topic.replication.factor": len(voters),
        "transaction.state.log.replication.factor": len(voters),
        "log.dirs": name,
        "listeners": f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{LOOPBACK}:{controller_ports[node_id]}",
        "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{port}",
        "controller.quorum.voters": ",".join(voters),
        **overrides,
    }
    config = workspace.folder / f"{name}.properties"
    config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    workspace.run(
        f"{name} formatting",
        [*jvm, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "--config", config],
        way_out=f"check temporary disk space, or delete {kafka_jars(java)} to fetch Kafka again",
    )
    return Server(name, workspace, [*jvm, "kafka.Kafka", config], port, lambda: asyncio.run(_answers(port)))


async def _answers(port: int) -> bool:
    admin = AIOKafkaAdminClient(bootstrap_servers=f"{LOOPBACK}:{port}", request_timeout_ms=10_000)
    try:
        await admin.start()
        cluster = await admin.describe_cluster()
        return any(broker["port"] == port for broker in cluster["brokers"])
    except KafkaError:
        return False
    finally:
        await admin.close()
