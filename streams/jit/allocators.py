"""Handing freed memory back. Arrow and NumPy each keep theirs, and neither can use that of the other."""

import pyarrow as pa


def release_freed_memory() -> None:
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
