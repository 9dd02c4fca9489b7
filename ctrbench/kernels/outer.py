"""A linear map of the outer product of two vectors, which is never stored whole.

N positions, m numbers in `x`, H in `y`, O outputs. The P products of a position are x_i·y_h in
the order (i, h), or without `y` the distinct x_i·x_j, i ≤ j. They are made one tile of positions
at a time, and made again for the backward pass.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import prange
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

from ctrbench.kernels.runtime import array, kernel, runs_kernels, shares
from ctrbench.kernels.simd import share

_TORCH_TILE = 2**26  # products at a time: enough to fill a GPU


def outer_linear(weight: Tensor, x: Tensor, y: Tensor | None = None) -> Tensor:
    """(N, O), from `weight` (O, P), `x` (N, m) and `y` (N, H)."""
    if runs_kernels(x) and not torch.is_autocast_enabled("cpu"):
        return _OuterLinear.apply(weight, x, y)
    if torch.compiler.is_exporting() or len(x) * weight.shape[1] <= _TORCH_TILE:
        return _plain(weight, x, y)
    step = max(1, _TORCH_TILE // weight.shape[1])
    tiles = [
        (x[n : n + step], None if y is None else y[n : n + step]) for n in range(0, len(x), step)
    ]
    return torch.cat([checkpoint(_plain, weight, *tile, use_reentrant=False) for tile in tiles])


def _plain(weight: Tensor, x: Tensor, y: Tensor | None) -> Tensor:
    if y is not None:
        return linear((x[:, :, None] * y[:, None, :]).flatten(1), weight)
    i, j = torch.triu_indices(x.shape[1], x.shape[1], device=x.device)
    return linear(x.index_select(1, i) * x.index_select(1, j), weight)


class _OuterLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, y: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight, x, y)
        out = x.new_empty(len(x), len(weight))
        with _one_blas_thread():
            _forward(*_operands(weight, x, y), array(out), shares())
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        weight, x, y = ctx.saved_tensors
        d_weight = weight.new_zeros(shares(), *weight.shape)
        d_x = x.new_empty(x.shape)
        d_y = d_x if y is None else y.new_empty(y.shape)
        with _one_blas_thread():
            _backward(*_operands(weight, x, y), *map(array, (upstream, d_weight, d_x, d_y)))
        return d_weight.sum(0), d_x, None if y is None else d_y


def _operands(weight: Tensor, x: Tensor, y: Tensor | None) -> tuple[Any, ...]:
    # With few outputs, making the products is the cost, and a tile should stay in cache. With many,
    # it must be long enough to repay BLAS for repacking the weight.
    tile = 128 if len(weight) <= 32 else 512 if y is None else 256
    first = array(x)
    return array(weight), first, first if y is None else array(y), y is None, tile


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the BLAS that numba calls)

    return ThreadpoolController().select(user_api="blas")


def _one_blas_thread() -> AbstractContextManager[Any]:
    """Each of our threads has tiles of its own, so BLAS must not start more."""
    return _blas().limit(limits=1)


@kernel
def _transposed(source: np.ndarray) -> np.ndarray:
    out = np.empty(source.shape[::-1], source.dtype)
    _transpose(source, out)
    return out


@kernel
def _transpose(source: np.ndarray, out: np.ndarray) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            out[j, i] = source[i, j]


@kernel
def _products(x: np.ndarray, y: np.ndarray, symmetric: bool, count: int) -> np.ndarray:
    """(P, n), from a tile with its positions last, which makes every inner loop a long one."""
    out = np.empty((count, x.shape[1]), x.dtype)
    p = 0
    for i in range(len(x)):
        for j in range(i if symmetric else 0, len(y)):
            for n in range(x.shape[1]):
                out[p, n] = x[i, n] * y[j, n]
            p += 1
    return out


@kernel
def _forward_tile(
    weight: np.ndarray, x: np.ndarray, y: np.ndarray, symmetric: bool, out: np.ndarray
) -> None:
    left = _transposed(x)
    right = left if symmetric else _transposed(y)
    np.dot(_products(left, right, symmetric, weight.shape[1]).T, weight.T, out)


@kernel
def _backward_tile(
    weight: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    symmetric: bool,
    upstream: np.ndarray,
    d_weight: np.ndarray,
    d_x: np.ndarray,
    d_y: np.ndarray,
) -> None:
    left = _transposed(x)
    right = left if symmetric else _transposed(y)
    products = _products(left, right, symmetric, weight.shape[1])
    change = np.dot(upstream.T, products.T)
    for o in range(weight.shape[0]):
        for p in range(weight.shape[1]):
            d_weight[o, p] += change[o, p]
    d_products = np.dot(weight.T, upstream.T, products)
    d_left, d_right = np.zeros_like(left), np.zeros_like(right)
    p = 0
    for i in range(len(left)):
        for j in range(i if symmetric else 0, len(right)):
            for n in range(left.shape[1]):
                d_left[i, n] += d_products[p, n] * right[j, n]
            for n in range(left.shape[1]):
                d_right[j, n] += d_products[p, n] * left[i, n]
            p += 1
    if symmetric:
        for i in range(len(left)):
            for n in range(left.shape[1]):
                d_left[i, n] += d_right[i, n]
    else:
        _transpose(d_right, d_y)
    _transpose(d_left, d_x)


@kernel(parallel=True)
def _forward(
    weight: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    symmetric: bool,
    tile: int,
    out: np.ndarray,
    parts: int,
) -> None:
    for part in prange(parts):
        start, stop = share(part, parts, len(x))
        for n in range(start, stop, tile):
            end = min(n + tile, stop)
            _forward_tile(weight, x[n:end], y[n:end], symmetric, out[n:end])


@kernel(parallel=True)
def _backward(
    weight: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    symmetric: bool,
    tile: int,
    upstream: np.ndarray,
    d_weight: np.ndarray,
    d_x: np.ndarray,
    d_y: np.ndarray,
) -> None:
    for part in prange(len(d_weight)):
        start, stop = share(part, len(d_weight), len(x))
        for n in range(start, stop, tile):
            s = slice(n, min(n + tile, stop))
            _backward_tile(
                weight, x[s], y[s], symmetric, upstream[s], d_weight[part], d_x[s], d_y[s]
            )
