"""A single thread for jobs that must not run concurrently, or gain nothing from it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class OneThread:
    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self._running = threading.Lock()

    def _run(self, job: Callable[..., T], *arguments: Any) -> T:
        with self._running:
            return job(*arguments)

    async def call(self, job: Callable[..., T], *arguments: Any, brief: bool = False) -> T:
        """Run a job on the thread, and return its result.

        A `brief` job runs on the caller's thread unless another job is running, because a switch of threads
        would cost as much as the job.
        """
        if brief and self._running.acquire(blocking=False):
            try:
                return job(*arguments)
            finally:
                self._running.release()
        return await asyncio.wrap_future(self._thread.submit(self._run, job, *arguments))

    def call_and_wait(self, job: Callable[..., T], *arguments: Any) -> T:
        return self._thread.submit(self._run, job, *arguments).result()
