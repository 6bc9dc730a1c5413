"""Where compiled kernels are kept. Every use of numba's private cache classes is in this module."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching
from platformdirs import user_cache_path

_LAYERS = ("streams", "inference", "offline_training")


@cache
def cache_folder(package: str) -> Path:
    """Name the folder after all the kernel code that `package` can call, wherever that is installed.

    numba checks only a function's own file, so it would keep running an old copy of a changed callee.
    """
    digest = hashlib.sha256()
    for layer in _LAYERS:
        for path in sorted((Path(__file__).parents[1] / layer).rglob("*.py")):
            if b"streams.kernels" in (source := path.read_bytes()) or path.name == "kernels.py":
                digest.update(source)
        if layer == package:
            break
    return user_cache_path("nextclick") / "kernels" / digest.hexdigest()[:16]


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator":
        locator = cls(function, file)
        package = function.__module__.partition(".")[0]
        locator._cache_path = str(cache_folder(package) / function.__module__)
        return locator


class _Files(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Unlike numba's own, it may be read-only, as it is in a container."""

    _impl_class = _Files

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)
