"""The one operation that numba does not put on vector registers by itself: sums that stay there over a loop."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

import streams.kernels  # noqa: F401 - a change here must renew the kernel cache

LANES = 32


def _weigh_columns(
    _: Any, out: Any, vector: Any, matrix: Any, first: Any
) -> tuple[Any, Callable[..., Any]] | None:
    """out[first : first + LANES] = vector (n,) · matrix (n or more, m)[:, first : first + LANES]."""
    if any(array.dtype != types.float32 for array in (out, vector, matrix)) or {
        out.layout,
        matrix.layout,
    } != {"C"}:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds = signature.args
        out, vector, matrix = (context.make_array(kinds[i])(context, builder, arguments[i]) for i in range(3))
        lanes, first = ir.VectorType(ir.FloatType(), LANES), arguments[3]
        spread = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

        def lanes_at(array: Any, at: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [at]), lanes.as_pointer())

        total = cgutils.alloca_once_value(builder, ir.Constant(lanes, None))
        with cgutils.for_range(builder, vector.nitems) as loop:
            weight = builder.load(cgutils.get_item_pointer(context, builder, kinds[1], vector, [loop.index]))
            weights = builder.insert_element(ir.Constant(lanes, None), weight, ir.IntType(32)(0))
            at = builder.add(builder.mul(loop.index, builder.extract_value(matrix.shape, 1)), first)
            row = builder.load(lanes_at(matrix, at), align=4)
            part = builder.fmul(builder.shuffle_vector(weights, weights, spread), row, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), part, flags=["contract"]), total)
        builder.store(builder.load(total), lanes_at(out, first), align=4)
        return context.get_dummy_value()

    return types.none(out, vector, matrix, types.int64), generate


weigh_columns = intrinsic(_weigh_columns)
