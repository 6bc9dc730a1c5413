"""How functions are compiled, and the array types they take."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from streams.jit.cache import KernelCache

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]
Records = NDArray[Any]  # of a structured dtype, which the field or argument names
Record = Any  # one element of such an array

Function = TypeVar("Function", bound=Callable[..., Any])

REORDERED = {"reassoc", "contract", "nsz", "arcp"}


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Compile with numba's `options`, without the GIL (Kafka's heartbeats need it), cached on disk."""

    def decorate(function: Function) -> Function:
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
        dispatcher._cache = KernelCache(dispatcher)
        return cast(Function, dispatcher)

    return decorate


def kernel(function: Function) -> Function:
    """Compile a function that works in the arrays it is given, and neither makes nor returns any.

    Such code needs no reference counts, which would otherwise cost more than a small kernel's work.
    """
    return compiled(_nrt=False)(function)


def vector_kernel(function: Function) -> Function:
    """Compile a `kernel` whose float sums may be reordered, so that they run on vector registers."""
    return compiled(_nrt=False, fastmath=REORDERED)(function)


def _as_step(function: Function, fastmath: set[str] | bool) -> Function:
    options = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    vars(function).update(options, forceinline=True, fastmath=fastmath)  # where the cache's digest sees them
    return cast(Function, register_jitable(**vars(function))(function))


def step(function: Function) -> Function:
    """Mark a part of a kernel: it is compiled into its callers, and has no entry from Python to compile."""
    return _as_step(function, False)


def vector_step(function: Function) -> Function:
    return _as_step(function, REORDERED)


def inlined(function: Function) -> Function:
    """Mark glue between steps. Its code is pasted into its caller before typing, and never compiled alone."""
    return cast(Function, register_jitable(inline="always")(function))


wide: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""In a kernel: widen an index to 64 bits, so that the step it is passed to is compiled only once."""
