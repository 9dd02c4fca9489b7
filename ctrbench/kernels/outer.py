"""A linear map of the outer product of two vectors, which is never stored whole.

N positions, m numbers in `x`, H in `y`, O outputs. The P products of a position are x_i·y_h in
the order (i, h), or without `y` the distinct x_i·x_j, i ≤ j. They are made one tile of positions
at a time, and made again for the backward pass.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint

from ctrbench.kernels.parallel import in_parallel, parallel_kernel, share, shares
from ctrbench.kernels.runtime import array, inlined, routine, runs_kernels
from ctrbench.kernels.simd import load, multiply_add, splat, store
from ctrbench.kernels.tiles import add_product, buffer, copy, transpose

_TILE = 64  # positions
_CHUNK = 78  # products of a tile at a time: they stay in the first-level cache
_TORCH_TILE = 2**26  # products at a time: enough to fill a GPU


def outer_linear(weight: Tensor, x: Tensor, y: Tensor | None = None) -> Tensor:
    """(N, O), from `weight` (O, P), `x` (N, m) and `y` (N, H)."""
    if runs_kernels(x):
        return _OuterLinear.apply(weight.to(x.dtype), x, y if y is None else y.to(x.dtype))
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
        ctx.pairs = _pairs(x.shape[1], 0 if y is None else y.shape[1])
        if len(ctx.pairs) != weight.shape[1]:
            raise ValueError(f"the layer was not built for {x.shape[1]} fields")
        inputs = weight.T.contiguous(), x, x[:, :0] if y is None else y
        ctx.save_for_backward(*inputs)
        out = x.new_empty(len(x), len(weight))
        ctx.parts = shares(len(x) * weight.numel())
        _forward(ctx.parts, ctx.pairs, *map(array, (*inputs, out)))
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        weight, x, y = ctx.saved_tensors
        d_weight = weight.new_empty(ctx.parts, *weight.shape)
        d_x, d_y = x.new_empty(x.shape), y.new_empty(y.shape)
        _backward(ctx.parts, ctx.pairs, *map(array, (weight, x, y, upstream, d_weight, d_x, d_y)))
        return d_weight.sum(0).T, d_x, d_y if y.shape[1] else None


@cache
def _pairs(m: int, h: int) -> np.ndarray:
    """(P, 2): each product's two factors, as places among x's numbers followed by y's."""
    first, second = np.indices((m, h)).reshape(2, -1) if h else np.triu_indices(m)
    return np.stack([first, second + m if h else second], 1)


# Below, `weight` is (P, O). A tile has its positions last, so that they fill the vector registers.


@inlined
def _load_tile(factors: np.ndarray, x: np.ndarray, y: np.ndarray, count: int) -> None:
    transpose(factors, x, count, x.shape[1])
    transpose(factors[x.shape[1] :], y, count, y.shape[1])


@inlined
def _multiply(products: np.ndarray, factors: np.ndarray, pairs: np.ndarray) -> None:
    width, zero = factors.shape[1], splat(factors.dtype.type(0), _TILE)
    for p in range(len(pairs)):
        left, right = pairs[p, 0] * width, pairs[p, 1] * width
        both = multiply_add(load(factors, left, _TILE), load(factors, right, _TILE), zero)
        store(products, p * width, both)


@inlined
def _add_factor_gradients(
    d_factors: np.ndarray, d_products: np.ndarray, factors: np.ndarray, pairs: np.ndarray
) -> None:
    width = factors.shape[1]
    for p in range(len(pairs)):
        slope = load(d_products, p * width, _TILE)
        for side in range(2):
            own, other = pairs[p, side] * width, load(factors, pairs[p, 1 - side] * width, _TILE)
            store(d_factors, own, multiply_add(slope, other, load(d_factors, own, _TILE)))


@parallel_kernel
def _forward(parts: int, *arguments: Any) -> None:
    in_parallel(_forward_part, parts, arguments)


@routine
def _forward_part(
    part: int,
    parts: int,
    pairs: np.ndarray,
    weight: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    out: np.ndarray,
) -> None:
    outputs, factors = weight.shape[1], buffer(x.shape[1] + y.shape[1], _TILE, x)
    products, sums = buffer(_CHUNK, _TILE, x), buffer(outputs, _TILE, x)
    own = share(part, parts, len(x))
    for n in range(own.start, own.stop, _TILE):
        count = min(_TILE, own.stop - n)
        _load_tile(factors, x[n:], y[n:], count)
        sums.fill(0)
        for p in range(0, len(pairs), _CHUNK):
            _multiply(products, factors, pairs[p : p + _CHUNK])
            add_product(sums, weight[p : p + _CHUNK, :outputs].T, products, count)
        transpose(out[n:], sums, outputs, count)


@parallel_kernel
def _backward(parts: int, *arguments: Any) -> None:
    in_parallel(_backward_part, parts, arguments)


@routine
def _backward_part(
    part: int,
    parts: int,
    pairs: np.ndarray,
    weight: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    upstream: np.ndarray,
    d_weight: np.ndarray,
    d_x: np.ndarray,
    d_y: np.ndarray,
) -> None:
    outputs, m, h = weight.shape[1], x.shape[1], y.shape[1]
    factors, d_factors = buffer(m + h, _TILE, x), buffer(m + h, _TILE, x)
    slopes, slopes_last = buffer(_TILE, outputs, x), buffer(outputs, _TILE, x)
    products, sums = buffer(_CHUNK, _TILE, x), buffer(len(pairs), outputs, x)
    own = share(part, parts, len(x))
    for n in range(own.start, own.stop, _TILE):
        count = min(_TILE, own.stop - n)
        _load_tile(factors, x[n:], y[n:], count)
        copy(slopes, upstream[n:], count, outputs)
        transpose(slopes_last, slopes, count, outputs)
        d_factors.fill(0)
        for p in range(0, len(pairs), _CHUNK):
            some = pairs[p : p + _CHUNK]
            _multiply(products, factors, some)
            add_product(sums[p:], products[: len(some), :count], slopes, outputs)
            products.fill(0)
            add_product(products, weight[p : p + _CHUNK, :outputs], slopes_last, count)
            _add_factor_gradients(d_factors, products, factors, some)
        transpose(d_x[n:], d_factors, m, count)
        transpose(d_y[n:], d_factors[m:], h, count)
    copy(d_weight[part], sums, len(pairs), outputs)
