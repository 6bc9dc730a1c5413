"""A worker, and then an API server, go from a small model to a large one and back, under load."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.speed.paced import pacing
from benchmarks.support.figures import Figures
from benchmarks.support.workloads import Workload
from inference.model.store import ModelStore
from nextclick.stack.local import LocalStack
from nextclick.stack.server import free_ports
from tests.support.installation import Installation, call

_RATE, _MOST_S = 1000, 120


def _there_and_back(site: Installation, small: str, large: str) -> float:
    """Switch to the large model and back. Return the seconds until the large one was served."""

    def serve(version: str) -> float:
        line, started = f"serving model {version}", time.perf_counter()
        before = site.log().count(line)
        ModelStore(str(site.settings["models"])).make_current(version)
        site.wait_for(lambda: site.log().count(line) > before, pause_s=0.1)
        seconds = time.perf_counter() - started
        time.sleep(1)
        return seconds

    seconds = serve(large)
    serve(small)
    return seconds


def _under_load(
    site: Installation, versions: list[str], longest_ms: Callable[[], float]
) -> tuple[float, float]:
    with ThreadPoolExecutor(1) as pool:
        swapping, pause_ms = pool.submit(_there_and_back, site, *versions), 0.0
        while not swapping.done():
            pause_ms = max(pause_ms, longest_ms())
        return swapping.result(), pause_ms


def swap(servers: LocalStack, small: Workload, large: Workload) -> Figures:
    """A pause is the longest that any click waited for its list, or any request for its answer."""
    with (
        small.installed(servers.kafka, servers.redis) as site,
        pacing(site, small.clicks(_RATE * _MOST_S)) as pacer,
    ):
        site.settings["models"] = models = site.folder / "models"
        versions = [str(ModelStore(str(own.folder / "models")).current()) for own in (small, large)]
        models.mkdir()
        for own, version in zip((small, large), versions, strict=True):
            (models / version).symlink_to(own.folder / "models" / version)
        ModelStore(str(models)).make_current(versions[0])
        worker = site.start_worker()
        pacer.send(3 * _RATE, _RATE)
        seconds, worker_ms = _under_load(site, versions, lambda: float(np.max(pacer.send(_RATE, _RATE))))
        worker.kill()

        def request_ms() -> float:
            started = time.perf_counter()
            if call(port, "GET", "/v1/recommendations?user_id=visitor-1").status != 200:
                raise RuntimeError("a request failed during a swap")
            taken_ms = (time.perf_counter() - started) * 1000
            time.sleep(0.002)
            return taken_ms

        site.start_server(port := free_ports(1)[0])
        request_ms()
        return {
            "swap_s": seconds,
            "swap_pause_ms": worker_ms,
            "swap_api_pause_ms": _under_load(site, versions, request_ms)[1],
        }
