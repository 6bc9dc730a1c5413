"""A thread for jobs that must not overlap, or gain nothing by it."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class OneThread:
    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)
        self._turn = threading.Lock()

    def _run(self, job: Callable[..., T], *arguments: Any) -> T:
        with self._turn:
            return job(*arguments)

    async def call(self, job: Callable[..., T], *arguments: Any, brief: bool = False) -> T:
        """A `brief` job runs in place unless another is running: handing it over would cost as much."""
        if brief and self._turn.acquire(blocking=False):
            try:
                return job(*arguments)
            finally:
                self._turn.release()
        return await asyncio.wrap_future(self._thread.submit(self._run, job, *arguments))

    def call_and_wait(self, job: Callable[..., T], *arguments: Any) -> T:
        return self._thread.submit(self._run, job, *arguments).result()
