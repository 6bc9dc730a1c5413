"""Dot products and matrix products in explicit SIMD code, with the sums kept in vector registers.

numba's own vectoriser is made for long loops: at 32 to 128 floats, its set-up and scalar tail cost most.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDE, NARROW = 32, 8  # lanes
TALL = 4  # rows

Typed = tuple[Any, Callable[..., Any]] | None


def _contiguous(*arrays: Any) -> bool:
    return all(array.dtype == types.float32 and array.layout == "C" for array in arrays)


def _lanes_at(builder: Any, array: Any, at: Any, lanes: Any) -> Any:
    return builder.bitcast(builder.gep(array.data, [at]), lanes.as_pointer())


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> None:
    product = builder.fmul(a, b, flags=["contract"])
    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    )


def _column_weigher(width: int, height: int) -> Any:
    lanes = ir.VectorType(ir.FloatType(), width)

    def weigh_columns(_: Any, out: Any, vectors: Any, matrix: Any, first: Any) -> Typed:
        """out[h, first : first + width] = vectors[h] (n,) · matrix (n or more, m)[:, first : first + width].

        h runs over `height` rows, which share each load. With one, `out` and `vectors` are that row.
        """

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kinds, first = signature.args, arguments[3]
            out, vectors, matrix = (
                context.make_array(kinds[i])(context, builder, arguments[i]) for i in range(3)
            )
            totals = [cgutils.alloca_once_value(builder, ir.Constant(lanes, None)) for _ in range(height)]
            with cgutils.for_range(builder, builder.extract_value(vectors.shape, kinds[1].ndim - 1)) as loop:
                at = builder.add(builder.mul(loop.index, builder.extract_value(matrix.shape, 1)), first)
                row = builder.load(_lanes_at(builder, matrix, at, lanes), align=4)
                for h, total in enumerate(totals):
                    index = [first.type(h), loop.index][-kinds[1].ndim :]
                    weight = builder.load(
                        cgutils.get_item_pointer(context, builder, kinds[1], vectors, index)
                    )
                    weights = builder.insert_element(ir.Constant(lanes, None), weight, ir.IntType(32)(0))
                    _add_product(builder, total, _shuffled(builder, weights, [0] * width), row)
            for h, total in enumerate(totals):
                start = builder.mul(first.type(h), builder.extract_value(out.shape, kinds[0].ndim - 1))
                builder.store(
                    builder.load(total), _lanes_at(builder, out, builder.add(start, first), lanes), align=4
                )
            return context.get_dummy_value()

        fits = _contiguous(out, matrix) and vectors.dtype == types.float32
        return (types.none(out, vectors, matrix, types.int64), generate) if fits else None

    return intrinsic(weigh_columns)


def _dot_blocks(_: Any, a: Any, b: Any, blocks: Any) -> Typed:
    """Return a · b over their first `blocks` × WIDE floats."""
    lanes = ir.VectorType(ir.FloatType(), WIDE)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = [context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(2)]
        total = cgutils.alloca_once_value(builder, ir.Constant(lanes, None))
        with cgutils.for_range(builder, arguments[2]) as loop:
            at = builder.mul(loop.index, loop.index.type(WIDE))
            _add_product(
                builder, total, *(builder.load(_lanes_at(builder, x, at, lanes), align=4) for x in arrays)
            )
        sums = builder.load(total)
        while half := sums.type.count // 2:
            sums = builder.fadd(*(_shuffled(builder, sums, [*range(at, at + half)]) for at in (0, half)))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return (types.float32(a, b, types.int64), generate) if _contiguous(a, b) else None


weigh_wide, weigh_narrow = _column_weigher(WIDE, 1), _column_weigher(NARROW, 1)
weigh_tall = _column_weigher(WIDE, TALL)
dot_blocks = intrinsic(_dot_blocks)
