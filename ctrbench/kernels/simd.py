"""Short vector routines for kernels, on flat arrays with unchecked offsets."""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

from ctrbench.kernels.runtime import inlined

# numba types these for Python, not for use inside kernels.
intrinsic: Any = extending.intrinsic
uint32: Any = types.uint32
uint64: Any = types.uint64
_FLAGS = ("reassoc", "contract", "nsz")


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


class _Lanes(types.Type):
    """Numbers in one register. numba finds these for plain loops, but not for gathers."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"lanes({dtype}, {count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        number = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(number, kind.count))


@intrinsic(prefer_literal=True)
def load(_: Any, source: Any, at: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        address = _address(context, builder, source, *args[:2])
        return builder.load(builder.bitcast(address, pointer), align=4)

    return _Lanes(source.dtype, count.literal_value)(source, types.intp, count), generate


@intrinsic
def store(_: Any, target: Any, to: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, target, *args[:2])
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=4)

    return types.void(target, types.intp, lanes), generate


@intrinsic(prefer_literal=True)
def splat(_: Any, number: Any, count: Any) -> Any:
    """The number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = context.get_value_type(signature.return_type)(None)
        for lane in range(count.literal_value):
            lanes = builder.insert_element(lanes, args[0], ir.IntType(32)(lane))
        return lanes

    return _Lanes(number, count.literal_value)(number, count), generate


@intrinsic
def join(_: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = ir.VectorType(ir.IntType(32), 2 * low.count)(list(range(2 * low.count)))
        return builder.shuffle_vector(*args, order)

    return _Lanes(low.dtype, 2 * low.count)(low, high), generate


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(builder.fmul(*args[:2], flags=_FLAGS), args[2], flags=_FLAGS)

    return left(left, right, addend), generate


@intrinsic
def lane_sum(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        numbers = (builder.extract_element(args[0], ir.IntType(32)(n)) for n in range(lanes.count))
        return reduce(builder.fadd, numbers)

    return lanes.dtype(lanes), generate


@inlined
def put(
    target: np.ndarray, to: int, source: np.ndarray, at: int, count: int, scale: float, add: bool
) -> None:
    """target[to:][:count] = scale · source[at:][:count], or += with `add`."""
    # LLVM's own loop would leave a row as short as an embedding to scalar code.
    c = count - count % 8
    for whole in range(0, c, 8):
        _put_lanes(target, to + whole, source, at + whole, scale, add, 8)
    if count & 4:
        _put_lanes(target, to + c, source, at + c, scale, add, 4)
    if count & 2:
        _put_lanes(target, to + c + (count & 4), source, at + c + (count & 4), scale, add, 2)
    if count & 1:
        _put_lanes(target, to + count - 1, source, at + count - 1, scale, add, 1)


@inlined
def _put_lanes(
    target: np.ndarray, to: int, source: np.ndarray, at: int, scale: float, add: bool, lanes: int
) -> None:
    before = load(target, to, lanes) if add else splat(target.dtype.type(0), lanes)
    store(target, to, multiply_add(splat(scale, lanes), load(source, at, lanes), before))


@inlined
def prefetch_row(source: np.ndarray, at: int, count: int) -> None:
    for c in range(0, count, 16):
        prefetch(source, at + c)
