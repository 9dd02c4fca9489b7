"""When the CPU kernels run, on how many threads, and from what memory."""

import ctypes
import math
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from ctrbench.jit import compiled

# Sums may be reordered and fused, but NaN and infinity keep their meaning: divergence must show.
_ARITHMETIC: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
kernel: Any = compiled(**_ARITHMETIC)
# For what only kernels call: it is cached as part of them, and needs no wrappers.
routine: Any = partial(
    numba.njit, nogil=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_ARITHMETIC
)
# For the innermost helpers, which allocate nothing: counting references there makes threads wait.
inlined: Any = routine(forceinline=True, _nrt=False)

_enabled = ContextVar("kernels", default=True)


def runs_kernels(tensor: Tensor) -> bool:
    """Whether numba can work on this tensor's memory. If not, torch operations do the job."""
    return (
        not torch.compiler.is_compiling()  # first, since the compiler cannot trace the next
        and _enabled.get()
        and type(tensor) in (Tensor, nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype in (torch.float32, torch.float64)
        and not torch.jit.is_tracing()
    )


@contextmanager
def torch_operations() -> Iterator[None]:
    """Take the GPU's path on the CPU too."""
    token = _enabled.set(False)
    try:
        yield
    finally:
        _enabled.reset(token)


def array(tensor: Tensor | None) -> Any:
    """The tensor's numbers in C order, shared with it where they already are."""
    return None if tensor is None else tensor.detach().contiguous().numpy()


def empty(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """A tensor on huge pages, which NumPy asks for and torch does not: random reads gain most."""
    size = math.prod(shape) * dtype.itemsize
    if size < 2**21:
        return torch.empty(shape, dtype=dtype)
    block = np.empty(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return torch.from_numpy(block[start : start + size]).view(dtype).view(shape)


def zeros(like: Tensor, *shape: int) -> Tensor:
    return empty(*shape, dtype=like.dtype).zero_() if runs_kernels(like) else like.new_zeros(shape)


@contextmanager
def tuned(threads: int) -> Iterator[None]:
    """Set the process up for many steps of one size, and put it back afterwards."""
    with ExitStack() as undo:
        undo.callback(numba.set_num_threads, numba.get_num_threads())
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if threads != (before := torch.get_num_threads()):  # setting it reaches all new threads
            undo.callback(torch.set_num_threads, before)
            torch.set_num_threads(threads)
        if platform.libc_ver()[0] == "glibc":
            undo.enter_context(_freed_memory_kept())
        yield


@contextmanager
def _freed_memory_kept() -> Iterator[None]:
    # glibc hands large blocks back at once, so each step would fault all its tensors in afresh.
    libc = ctypes.CDLL(None)
    trim_threshold, mmap_threshold, mmap_max = -1, -3, -4
    libc.mallopt(mmap_max, 0)
    libc.mallopt(trim_threshold, 2**30)
    try:
        yield
    finally:
        libc.mallopt(mmap_max, 2**16)
        libc.mallopt(mmap_threshold, 2**25)  # these two are where glibc's own adjustment ends up
        libc.mallopt(trim_threshold, 2**26)
        libc.malloc_trim(0)
