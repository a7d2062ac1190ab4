"""What numba has no word for: a short sum in vector instructions, and fetching memory ahead of its use."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 8
LINE = 64  # bytes of the processor's cache


@intrinsic  # type: ignore[untyped-decorator]
def weighted_sum(_: Any, weights: Any, rows: Any, stride: Any, first: Any, out: Any) -> Any:
    """out[first + j] = Σₖ weights[k] · rows.flat[k · stride + first + j], for j below WIDTH.

    The arrays are contiguous and of float32.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        weights, rows, out = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1, 4)
        )
        stride, first = arguments[2:4]
        vector, lanes = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)

        def vector_at(array: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())

        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, weights.nitems) as loop:
            weight = builder.load(builder.gep(weights.data, [loop.index]), align=1)
            weight = builder.insert_element(vector(None), weight, ir.IntType(32)(0))
            row = builder.load(vector_at(rows, builder.add(builder.mul(loop.index, stride), first)), align=1)
            product = builder.fmul(builder.shuffle_vector(weight, weight, lanes(None)), row)
            builder.store(builder.fadd(builder.load(total), product), total)
        builder.store(builder.load(total), vector_at(out, first), align=1)

    return types.void(weights, rows, types.intp, types.intp, out), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any) -> Any:
    """Have the processor begin to load a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, whole = context.make_array(signature.args[0])(context, builder, arguments[0]), ir.IntType(32)
        start, size = (
            builder.bitcast(array.data, cgutils.voidptr_t),
            builder.mul(array.nitems, array.itemsize),
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, whole, whole, whole])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(LINE)) as (offset, _):
            builder.call(
                fetch, [builder.gep(start, [offset]), whole(0), whole(2), whole(1)]
            )  # read, keep, data

    return types.void(array), generate
