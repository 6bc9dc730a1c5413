"""Prefetches memory into the CPU's cache. With a million items, cache misses take most of a list's time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LINE_BYTES = 64
_WORD = ir.IntType(32)
_READ, _SECOND_LEVEL, _DATA = _WORD(0), _WORD(2), _WORD(1)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = context.make_array(array)(context, builder, arguments[0])
        size = builder.extract_value(table.strides, 0)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _WORD, _WORD, _WORD])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.mul(arguments[1], size)
        with cgutils.for_range_slice(builder, start, builder.add(start, size), size.type(_LINE_BYTES)) as (
            at,
            _,
        ):
            address = cgutils.pointer_add(builder, table.data, at, cgutils.voidptr_t)
            builder.call(hint, [address, _READ, _SECOND_LEVEL, _DATA])
        return context.get_dummy_value()

    return types.none(array, types.int64), generate


prefetch: Any = intrinsic(_prefetch)
"""In a kernel: start loading `array[index]`, an element or a whole row. Any index is safe."""
