"""Running a kernel's parts on all threads.

A `prange` around a kernel has LLVM optimise that kernel four more times, which would double a first
run's wait. So there is one `prange`, and it calls each kernel through a pointer.

numba's threads serve one caller at a time: some of its threading layers abort the process on a
second, and others in a forked child. Whoever cannot have them does the same parts in turn.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import prange, types

from ctrbench.kernels.runtime import inlined, kernel, routine
from ctrbench.kernels.simd import intrinsic

_WORD = ir.IntType(64)
_PART = ir.FunctionType(_WORD, [_WORD] * 3)  # (arguments' address, part, parts) → 1 if it failed
_WORTH_A_THREAD = 2**21  # multiplications
_pool = threading.Lock()


def shares(multiplications: int = 0, reads: int = 0) -> int:
    """Into how many parts a kernel cuts its work. This alone decides the order of its sums.

    `reads` counts cache lines at random places.
    """
    numba.get_num_threads()  # starts the pool, which a kernel from the cache takes for granted
    return min(torch.get_num_threads(), 1 + (multiplications + 256 * reads) // _WORTH_A_THREAD)


def parallel_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """For a kernel that takes its number of parts first, and only hands it to `in_parallel`."""
    compiled = kernel(function)

    def run(parts: int, *arguments: Any) -> None:
        if parts == 1 or not _pool.acquire(blocking=False):
            return compiled(-parts, *arguments)
        try:
            return compiled(parts, *arguments)
        finally:
            _pool.release()

    return run


def _give_up_inherited_pool() -> None:
    with suppress(ValueError):  # the parent had not started one
        numba.threading_layer()
        _pool.acquire(blocking=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_give_up_inherited_pool)


@inlined
def share(part: int, parts: int, count: int) -> slice:
    """One of `parts` near-equal shares of `count` items."""
    return slice(part * count // parts, (part + 1) * count // parts)


@intrinsic
def in_parallel(typing: Any, work: Any, parts: Any, arguments: Any) -> Any:
    """Call the kernel work(part, parts, *arguments) for each part. Negative `parts` run in turn."""
    signature = work.get_call_type(typing, (types.int64, types.int64, *arguments), {})
    launch = types.Dispatcher(_launch).get_call_type(typing, (types.int64,) * 3, {})

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        entry = ir.Function(builder.module, _PART, builder.module.get_unique_name("part"))
        entry.linkage = "internal"
        inner, held = ir.IRBuilder(entry.append_basic_block()), args[2]
        given = inner.load(inner.inttoptr(entry.args[0], held.type.as_pointer()))
        members = (inner.extract_value(given, place) for place in range(len(arguments)))
        operands = [*entry.args[1:], *members]
        compiled = work.dispatcher.overloads[signature.args]
        context.add_linking_libs([compiled.library])
        status, _ = context.call_internal_no_propagate(inner, compiled.fndesc, signature, operands)
        # Called by name, it would be the routine's first build in the process that compiles and the
        # kernel's copy in all later ones, and the two add up in different orders.
        for instruction in inner.block.instructions:
            if isinstance(instruction, ir.CallInstr):
                instruction.attributes.add("alwaysinline")
        inner.ret(inner.zext(status.is_error, _WORD))

        with builder.goto_entry_block():  # or a call in a loop would grow the stack
            slot = builder.alloca(held.type)
        builder.store(held, slot)
        addresses = [builder.ptrtoint(place, _WORD) for place in (entry, slot)]
        context.get_function(types.Dispatcher(_launch), launch)(builder, [*addresses, args[1]])

    return types.void(work, types.int64, arguments), generate


@intrinsic
def _call(_: Any, entry: Any, arguments: Any, part: Any, parts: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], _PART.as_pointer()), args[1:])

    return types.int64(*[types.int64] * 4), generate


@routine(parallel=True)
def _launch(entry: int, arguments: int, parts: int) -> None:
    failures = 0
    if parts > 0:
        for part in prange(parts):
            failures += _call(entry, arguments, part, parts)
    else:
        for part in range(-parts):
            failures += _call(entry, arguments, part, -parts)
    if failures:
        raise MemoryError("a kernel could not allocate its buffers")
