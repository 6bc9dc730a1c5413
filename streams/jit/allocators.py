"""Returns freed memory to the system. Arrow and NumPy each keep their own, which the other cannot reuse."""

import pyarrow as pa


def release_freed_memory() -> None:
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
