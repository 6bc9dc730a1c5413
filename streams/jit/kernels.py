"""How functions are compiled, and the array types they take."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from streams.jit.cache import KernelCache
from streams.jit.linking import KernelCompiler, register_step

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


def compiled(fastmath: set[str] | bool = False, **options: Any) -> Callable[[Function], Function]:
    """Compile with numba's `options`, without the GIL (Kafka's heartbeats need it), cached on disk."""

    def decorate(function: Function) -> Function:
        dispatcher = numba.njit(
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            pipeline_class=KernelCompiler,
            fastmath=fastmath,  # if unset, numba would take it from whichever kernel calls this one first
            **options,
        )(function)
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
    options = {"_nrt": False, "error_model": "numpy", "fastmath": fastmath}
    vars(function).update(options)  # where the cache's digest sees them
    register_step(function, options)
    return function


def step(function: Function) -> Function:
    """Mark a part of a kernel. It is compiled into its callers; called from Python, it runs uncompiled."""
    return _as_step(function, False)


def vector_step(function: Function) -> Function:
    return _as_step(function, REORDERED)


wide: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""In a kernel: widen an index to 64 bits, so that the step it is passed to is compiled only once."""
