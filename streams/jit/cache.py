"""The disk cache of compiled kernels: one file for each kernel, argument types and CPU.

numba's own cache checks only the kernel's source file, so it keeps running an old copy of a changed callee or
constant. This one names each file after a digest of everything that the kernel refers to.
"""

import dis
import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from platformdirs import user_cache_path

from streams.jit import linking

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "numba", "llvmlite", "scipy"}
_VERSIONS = (sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__)


def cache_folder() -> Path:
    return user_cache_path("nextclick") / "kernels"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


@cache
def _function_digest(function: FunctionType) -> str:
    """Digest the bytecode and the globals and closure that it uses, but not comments or line numbers."""
    codes = list(_code_objects(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    loaded = {op.argval for code in codes for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"}
    used = [
        *((code.co_code, code.co_names, code.co_varnames[: code.co_argcount]) for code in codes),
        *([value for value in code.co_consts if not _is_doc_or_code(value, function)] for code in codes),
        *((name, function.__globals__[name]) for name in sorted(loaded & function.__globals__.keys())),
        *(cell.cell_contents for cell in function.__closure__ or ()),
        function.__defaults__,
        vars(function),  # a step's compile options
    ]
    return _digest(function.__module__, function.__qualname__, _describe(used, names))


def _is_doc_or_code(constant: object, function: FunctionType) -> bool:
    return isinstance(constant, CodeType) or (constant is not None and constant is function.__doc__)


def _describe(value: Any, names: Sequence[str] = ()) -> object:
    """Return a stand-in whose repr is the same in every process. `names` are the attributes in use."""
    match value:
        case numba.core.dispatcher.Dispatcher():
            return _describe([value.py_func, value.targetoptions])
        case numba.core.extending._Intrinsic():  # its module may register types and lowerings too
            return _describe(value._defn), _digest(Path(inspect.getfile(value._defn)).read_bytes())
        case FunctionType() if not _is_library(value.__module__):
            return _function_digest(value)
        case ModuleType() if not _is_library(value.__name__):
            own = {name: vars(value)[name] for name in names if name in vars(value)}
            return _describe({name: used for name, used in own.items() if not isinstance(used, ModuleType)})
        case ModuleType():
            return value.__name__
        case FunctionType() | type():
            return value.__module__, value.__qualname__, getattr(value, "_fields", ())
        case numba.types.BaseTuple():  # its own name leaves out the names of its fields
            return _describe([getattr(value, "instance_class", None), *value.types])
        case numba.types.Type() if hasattr(value, "target"):
            return "reference", _describe(value.target)
        case np.ndarray():
            return str(value.dtype), value.shape, value.tobytes()
        case dict():
            return [(key, _describe(value[key], names)) for key in sorted(value)]
        case set() | frozenset():
            return sorted(map(repr, value))
        case tuple() | list():
            return _describe(type(value)), [_describe(part, names) for part in value]
    return repr(value)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The folder may be read-only, as it is in a container, and shared by processes."""

    def __init__(self, dispatcher: Callable[..., Any]) -> None:
        self._dispatcher: Any = dispatcher

    def _path(self, signature: Any, codegen: Any) -> Path:
        target = (_VERSIONS, codegen.magic_tuple(), numba.config.BOUNDSCHECK, linking.REVISION)
        digest = _digest(_describe([self._dispatcher, signature]), target)
        return cache_folder() / f"{self._dispatcher.__name__}-{digest[:24]}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            payload = pickle.loads(self._path(signature, context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return compiler.CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses of this process
            return
        path = self._path(signature, compiled.codegen)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=path.parent, prefix=path.name, delete=False) as draft:
                draft.write(serialize.dumps(compiled._reduce()))
                os.fchmod(draft.fileno(), 0o644)  # an image's builder and its user differ
            Path(draft.name).replace(path)
