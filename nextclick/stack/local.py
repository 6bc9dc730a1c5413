"""One Kafka and one Redis, for the length of a `with` block."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NoReturn

from nextclick.stack.kafka import kafka_node, new_cluster_id
from nextclick.stack.redis import redis_node
from nextclick.stack.server import Server, free_ports
from nextclick.stack.workspace import Workspace

WATCH_INTERVAL_S = 0.2


@dataclass(frozen=True)
class LocalStack:
    kafka_server: Server
    redis_server: Server

    @property
    def kafka(self) -> str:
        """The bootstrap server, as host:port."""
        return self.kafka_server.address

    @property
    def redis(self) -> str:
        """The Redis URL."""
        return f"redis://{self.redis_server.address}/0"

    def wait(self) -> NoReturn:
        """Block until a server dies, then raise `NextclickError` with the cause."""
        while True:
            self.kafka_server.check_alive()
            self.redis_server.check_alive()
            time.sleep(WATCH_INTERVAL_S)


@contextmanager
def local_stack() -> Iterator[LocalStack]:
    """Run Kafka and Redis on free loopback ports; they and their data are gone after the block.

    Enter it outside any event loop. Inside it, an unhandled SIGTERM or SIGHUP raises `KeyboardInterrupt`.
    """
    with _termination_as_interrupt(), Workspace() as workspace:
        kafka_port, controller_port, redis_port = free_ports(3)
        redis = redis_node(workspace, redis_port)
        redis.start()
        kafka = kafka_node(workspace, new_cluster_id(), 1, kafka_port, {1: controller_port})
        kafka.start()
        redis.wait_until_ready()
        kafka.wait_until_ready()
        yield LocalStack(kafka, redis)


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Unwind on a signal, so that the servers are gone before this process is and not just after."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is signal.SIG_DFL:
                    signal.signal(number, signal.default_int_handler)
                    restore.callback(signal.signal, number, signal.SIG_DFL)
        yield
