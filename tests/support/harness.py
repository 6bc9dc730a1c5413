"""Streams known events through real servers and workers, and injects faults meanwhile."""

import random
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from redis.exceptions import RedisClusterException, RedisError

from nextclick.stack.server import free_ports
from tests.support.audit import IGNORED_TYPE, Auditor, Findings
from tests.support.installation import Installation, metric, probe
from tests.support.servers import Failover, Servers, running, running_with_pair

BURST, BURST_S, PROBE = 3000, 1.0, 200
_SETTLE_S = 90

Worker = subprocess.Popen[bytes]


class Harness:
    """Keeps two workers running between faults."""

    def __init__(self, servers: Servers, site: Installation, seed: int) -> None:
        self.servers, self.site, self.random = servers, site, random.Random(seed)
        self.auditor = Auditor(site, seed)
        self.exits_s: list[float] = []
        self.workers: dict[Worker, int] = {}  # with their ports
        self._over_at = 0.0

    def add_worker(self) -> Worker:
        (port,) = free_ports(1)
        worker = self.site.start_worker("--port", port)
        self.workers[worker] = port
        return worker

    def take_worker(self) -> Worker:
        """Pick a random worker and remove it from `workers`. The caller stops it."""
        del self.workers[worker := self.random.choice(list(self.workers))]
        return worker

    def ready(self) -> list[bool]:
        return [probe(port, "/readyz") == 200 for port in self.workers.values()]

    def ensure_workers(self) -> None:
        while len(self.workers) < 2:
            self.add_worker()
        self.site.wait_for(lambda: all(self.ready()))

    def settle(self) -> None:
        """Wait until every record has an outcome. What never gets one is for the audit to find."""

        def done() -> bool:
            with suppress(RedisError, RedisClusterException):
                return self.site.counts().total() >= len(self.auditor.sent)
            return False

        with suppress(TimeoutError):
            self.site.wait_for(done, _SETTLE_S)

    @contextmanager
    def mid_stream(self) -> Iterator[None]:
        """Run the block at a random time during a burst."""
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(self.auditor.send, BURST, BURST_S)
            time.sleep(self.random.uniform(0.1, BURST_S))
            yield
            self.note_cause_over()
            sending.result()

    def note_cause_over(self) -> None:
        """Start timing the recovery."""
        self._over_at = time.monotonic()

    def inject(self, fault: Callable[["Harness"], None]) -> float:
        """Run a fault, and return the seconds that recovery took."""
        self.ensure_workers()
        self._over_at = 0.0
        # librdkafka keeps a deleted topic's epochs, and never finds the coordinator after a broker's restart.
        vars(self.site).pop("admin", None)
        fault(self)
        over_at = self._over_at or time.monotonic()
        self.auditor.send(PROBE)  # reaches every partition, so all must be served again
        self.settle()
        return time.monotonic() - over_at

    def audit(self) -> Findings:
        def signal_updates() -> list[float]:
            return [metric(port, "nextclick_touches_total") for port in self.workers.values()]

        self.ensure_workers()
        with suppress(TimeoutError):
            self.site.wait_for(self.auditor.sessions_are_out, 30, pause_s=1)
            self.site.wait_for(
                lambda: len(set(signal_updates())) == 1, 30, pause_s=0.5
            )  # each reads the other's
        return self.auditor.audit(signal_updates())

    def terminate(self, worker: Worker) -> None:
        started = time.monotonic()
        worker.terminate()
        if worker.wait(60) != 0:
            raise RuntimeError(f"a worker exited with {worker.returncode}:\n{self.site.log()[-2000:]}")
        self.exits_s.append(time.monotonic() - started)


@contextmanager
def harness(folder: Path, seed: int, brokers: int = 1, redises: int | Failover = 1) -> Iterator[Harness]:
    settings = {"partitions": 4, "ignore_events": IGNORED_TYPE, "snapshot_every": "7s"}
    with (
        (
            running(brokers, redises) if isinstance(redises, int) else running_with_pair(brokers, redises)
        ) as servers,
        Installation(servers.kafka, servers.redis, folder, **settings) as site,
    ):
        site.create_topic(site.clicks, 3, brokers)
        yield Harness(servers, site, seed)
