"""How functions are compiled, and the array types they take."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray
from platformdirs import user_cache_path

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
_LAYERS = ("streams", "inference", "offline_training")


@cache
def _cache_folder(package: str) -> str:
    """Name the folder after all the kernel code that `package` can call.

    numba checks only a function's own file, so it would keep running an old copy of a changed callee.
    """
    digest = hashlib.sha256()
    for layer in _LAYERS:
        for path in sorted((Path(__file__).parents[1] / layer).rglob("*.py")):
            if b"streams.kernels" in (source := path.read_bytes()) or path.name == "kernels.py":
                digest.update(source)
        if layer == package:
            break
    return str(user_cache_path("nextclick") / "kernels" / digest.hexdigest()[:16])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Compile with numba's `options`, without the GIL (Kafka's heartbeats need it), cached on disk."""

    def decorate(function: Function) -> Function:
        theirs = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = _cache_folder(function.__module__.partition(".")[0])
        try:
            compile_ = numba.njit(nogil=True, cache=True, error_model="numpy", **options)
            return cast(Function, compile_(function))
        finally:
            numba.config.CACHE_DIR = theirs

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
    return cast(Function, register_jitable(**options, forceinline=True, fastmath=fastmath)(function))


def step(function: Function) -> Function:
    """Mark a part of a kernel: it is compiled into its callers, and has no entry from Python to compile."""
    return _as_step(function, False)


def vector_step(function: Function) -> Function:
    return _as_step(function, REORDERED)
