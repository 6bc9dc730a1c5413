"""Real servers to break: one or three Kafka brokers, and one Redis, a cluster of three or a failover pair."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from time import monotonic, sleep
from typing import Any, Literal, NamedTuple

from redis import Redis

from nextclick.stack.kafka import kafka_node, new_cluster_id
from nextclick.stack.redis import redis_node
from nextclick.stack.server import LOOPBACK, Server, free_ports
from nextclick.stack.workspace import Workspace
from tests.support.failover import Pair, replicated

_SLOTS = 16384

Failover = Literal["address", "sentinel"]  # how the primary of a pair is found


class Servers(NamedTuple):
    brokers: list[Server]
    redises: list[Server]
    pair: Pair | None = None  # in place of `redises`
    pair_url: str = ""

    @property
    def kafka(self) -> str:
        return ",".join(broker.address for broker in self.brokers)

    @property
    def redis(self) -> str:
        return self.pair_url or f"redis://{self.redises[0].address}"


def redis_client(server: Server) -> Any:
    return Redis(LOOPBACK, server.port, decode_responses=True)


@contextmanager
def running(brokers: int, redises: int) -> Iterator[Servers]:
    ports = free_ports(2 * (brokers + redises))
    with Workspace() as workspace:
        cluster_id, controllers = new_cluster_id(), {node: ports.pop() for node in range(1, brokers + 1)}
        buses = [ports.pop() for _ in range(redises)]
        clustered = [("--cluster-enabled", "yes", "--cluster-port", str(bus)) for bus in buses]
        servers = Servers(
            [kafka_node(workspace, cluster_id, node, ports.pop(), controllers) for node in controllers],
            [redis_node(workspace, ports.pop(), options if redises > 1 else ()) for options in clustered],
        )
        for server in (*servers.brokers, *servers.redises):
            server.start()
        for server in (*servers.brokers, *servers.redises):
            server.wait_until_ready()
        if redises > 1:
            form_cluster(servers.redises, buses[0])
        yield servers


@contextmanager
def running_with_pair(brokers: int, failover: Failover) -> Iterator[Servers]:
    with running(brokers, 0) as servers, replicated() as pair:
        yield servers._replace(
            pair=pair, pair_url=pair.url if failover == "address" else pair.start_sentinel()
        )


def form_cluster(nodes: list[Server], first_bus: int) -> None:
    clients = [redis_client(node) for node in nodes]
    bounds = pairwise(_SLOTS * share // len(nodes) for share in range(len(nodes) + 1))
    for epoch, (client, (first, end)) in enumerate(zip(clients, bounds, strict=True), 1):
        client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", epoch)
    for client in clients[1:]:
        client.execute_command("CLUSTER", "MEET", LOOPBACK, nodes[0].port, first_bus)
    deadline = monotonic() + 60
    while any(client.execute_command("CLUSTER INFO")["cluster_state"] != "ok" for client in clients):
        if monotonic() > deadline:
            raise TimeoutError("the Redis Cluster did not form")
        sleep(0.1)
