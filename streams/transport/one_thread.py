"""A thread for jobs that must not overlap, or gain nothing by it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class OneThread:
    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)

    async def call(self, job: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, job, *arguments)

    def call_and_wait(self, job: Callable[..., T], *arguments: Any) -> T:
        return self._thread.submit(job, *arguments).result()
