"""The thread pool for training, and its progress bars.

Results do not depend on the number of threads. Work is either cut into fixed-size pieces that write to
separate places, or divided by item, so that each item's updates stay in order.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from threadpoolctl import threadpool_limits

from streams.jit.allocators import release_freed_memory
from streams.jit.kernels import kernel

Piece = TypeVar("Piece")
Result = TypeVar("Result")


class Share(NamedTuple):
    """One thread's part of a job: number `part` of `parts`."""

    part: int
    parts: int


@kernel
def owns(share: Share, item: int) -> bool:
    """Return whether `item` is in this share. Runs of 16 keep threads from writing to one cache line."""
    return item >= 0 and (item >> 4) % share.parts == share.part


class TrainingPool:
    def __init__(self, executor: ThreadPoolExecutor, threads: int, progress: Progress) -> None:
        self._executor = executor
        self._shares = [Share(part, threads) for part in range(threads)]
        self._progress = progress

    def run(self, job: Callable[..., Result], *arguments: object) -> list[Result]:
        """Call `job(*arguments, share)` for every thread's share, and wait for them all."""
        others = [self._executor.submit(job, *arguments, share) for share in self._shares[1:]]
        return [job(*arguments, self._shares[0]), *(other.result() for other in others)]

    def map(self, job: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
        """Return `job(piece)` for each piece, in their order."""
        parts = self.run(lambda share: [job(piece) for piece in pieces[share.part :: share.parts]])
        return [parts[at % len(parts)][at // len(parts)] for at in range(len(pieces))]

    def rounds(self, name: str, count: int) -> Iterator[int]:
        """Yield 0 to `count` - 1 under a progress bar. The bar is completed even if the loop ends early."""
        release_freed_memory()  # return the memory that preparing the rounds used
        task = self._progress.add_task(name, total=count)
        try:
            for number in range(count):
                yield number
                self._progress.advance(task)
        finally:
            self._progress.update(task, completed=count)


@contextmanager
def training_pool(threads: int, progress: bool) -> Iterator[TrainingPool]:
    """Start `threads` threads, or for 0 one for each core that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = threads or cores or 1
    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    bars = Progress(*columns, console=Console(stderr=True), disable=not progress)
    # One thread for BLAS and OpenMP: the order of their sums depends on their number of threads.
    with ThreadPoolExecutor(threads, "training") as executor, threadpool_limits(1), bars:
        yield TrainingPool(executor, threads, bars)
