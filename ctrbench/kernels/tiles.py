"""The matrix product inside a kernel's tile, and the buffers that it works on.

A BLAS call would repack both operands for each tile, and the builds that come with torch and SciPy
leave half of AMD's AVX-512 units idle.
"""

import numpy as np
from llvmlite.binding import get_host_cpu_features

from ctrbench.kernels.runtime import inlined, routine
from ctrbench.kernels.simd import load, multiply_add, splat, store, uint64

_LINE = 16  # float32 numbers in a cache line
# Six rows of this many sums fill three quarters of the vector registers.
_WIDE = 64 if get_host_cpu_features().get("avx512f") else _LINE


@routine
def buffer(rows: int, columns: int, like: np.ndarray) -> np.ndarray:
    """Zeros, with at least these columns. An odd number of lines to a row uses every cache set."""
    width = (-(-columns // _LINE) | 1) * _LINE
    block = np.zeros(rows * width + _LINE, like.dtype)
    start = -np.int64(block.ctypes.data // like.itemsize) % _LINE
    return block[start : start + rows * width].reshape(rows, width)


@routine(_nrt=False)
def copy(out: np.ndarray, source: np.ndarray, rows: int, columns: int) -> None:
    for row in range(rows):
        for column in range(columns):
            out[row, column] = source[row, column]


@routine(_nrt=False)
def transpose(out: np.ndarray, source: np.ndarray, rows: int, columns: int) -> None:
    """Of the source's first rows and columns."""
    for first in range(0, rows, _LINE):
        for column in range(columns):
            for row in range(uint64(first), uint64(min(first + _LINE, rows))):
                out[column, row] = source[row, column]


@routine(_nrt=False)
def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray, columns: int) -> None:
    """out += left @ right, in the first columns of two buffers. `left` gives the other sizes."""
    wide = (columns + _LINE - 1) // _WIDE * _WIDE
    for column in range(0, wide, _WIDE):
        _add_columns(out, left, right, column, _WIDE)
    for column in range(wide, columns, _LINE):
        _add_columns(out, left, right, column, _LINE)


@inlined
def _add_columns(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, column: int, lanes: int
) -> None:
    last, width, at = uint64(len(left) - 1), uint64(out.shape[1]), uint64(column)
    for row in range(0, len(left), 6):
        # Past the end the last row is repeated, which stores the same sums again.
        a, b, c = uint64(row), min(uint64(row + 1), last), min(uint64(row + 2), last)
        d, e, f = min(uint64(row + 3), last), min(uint64(row + 4), last), min(uint64(row + 5), last)
        sum_a, sum_b = load(out, a * width + at, lanes), load(out, b * width + at, lanes)
        sum_c, sum_d = load(out, c * width + at, lanes), load(out, d * width + at, lanes)
        sum_e, sum_f = load(out, e * width + at, lanes), load(out, f * width + at, lanes)
        for k in range(uint64(left.shape[1])):
            factors = load(right, k * uint64(right.shape[1]) + at, lanes)
            sum_a = multiply_add(splat(left[a, k], lanes), factors, sum_a)
            sum_b = multiply_add(splat(left[b, k], lanes), factors, sum_b)
            sum_c = multiply_add(splat(left[c, k], lanes), factors, sum_c)
            sum_d = multiply_add(splat(left[d, k], lanes), factors, sum_d)
            sum_e = multiply_add(splat(left[e, k], lanes), factors, sum_e)
            sum_f = multiply_add(splat(left[f, k], lanes), factors, sum_f)
        store(out, a * width + at, sum_a)
        store(out, b * width + at, sum_b)
        store(out, c * width + at, sum_c)
        store(out, d * width + at, sum_d)
        store(out, e * width + at, sum_e)
        store(out, f * width + at, sum_f)
