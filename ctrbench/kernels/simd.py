"""Short vector routines for kernels, on flat arrays with unchecked offsets."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic

from ctrbench.kernels.runtime import kernel

LANES = 4


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


@intrinsic
def prefetch(_: Any, source: Any, at: Any) -> Any:
    """Start loading the cache line of `source[at]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(_address(context, builder, source, *args), byte)
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        builder.call(function, [address, word(0), word(2), word(1)])

    return types.void(source, types.intp), generate


@intrinsic
def put_lanes(_: Any, target: Any, to: Any, source: Any, at: Any, scale: Any, add: Any) -> Any:
    """`put` for LANES numbers as one move, which numba does not find by itself."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(context.get_value_type(source.dtype), LANES)
        into = builder.bitcast(_address(context, builder, target, *args[:2]), vector.as_pointer())
        out = builder.bitcast(_address(context, builder, source, *args[2:4]), vector.as_pointer())
        scales = vector(None)
        for lane in range(LANES):
            scales = builder.insert_element(scales, args[4], ir.IntType(32)(lane))
        product = builder.fmul(builder.load(out, align=4), scales)
        with builder.if_else(args[5]) as (adding, replacing):
            with adding:
                builder.store(builder.fadd(builder.load(into, align=4), product), into, align=4)
            with replacing:
                builder.store(product, into, align=4)

    offset = types.intp
    return types.void(target, offset, source, offset, source.dtype, types.boolean), generate


# Unsigned offsets spare numba the test for negative indices, which would stop vectorisation.


@kernel(inline="always")
def put(
    target: np.ndarray, to: int, source: np.ndarray, at: int, count: int, scale: float, add: bool
) -> None:
    """target[to:][:count] = scale · source[at:][:count], or += with `add`."""
    if add:
        for c in range(count):
            target[uint64(to + c)] += scale * source[uint64(at + c)]
    else:
        for c in range(count):
            target[uint64(to + c)] = scale * source[uint64(at + c)]


@kernel(inline="always")
def dot(left: np.ndarray, start: int, right: np.ndarray, at: int, count: int) -> float:
    total = left.dtype.type(0)
    for c in range(count):
        total += left[uint64(start + c)] * right[uint64(at + c)]
    return total


@kernel(inline="always")
def prefetch_row(source: np.ndarray, at: int, count: int) -> None:
    for c in range(0, count, 16):
        prefetch(source, at + c)


@kernel(inline="always")
def share(part: int, parts: int, count: int) -> tuple[int, int]:
    """The bounds of one of `parts` near-equal shares of `count` items."""
    return np.int64(part) * count // parts, (np.int64(part) + 1) * count // parts
