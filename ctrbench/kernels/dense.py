"""A linear layer with its ReLU and dropout, in one pass over tiles of rows.

B rows, I inputs, O outputs.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ctrbench.kernels.parallel import in_parallel, parallel_kernel, share, shares
from ctrbench.kernels.runtime import array, inlined, kernel, routine, runs_kernels
from ctrbench.kernels.simd import uint32
from ctrbench.kernels.tiles import add_product, buffer, copy, transpose

_TILE = 192  # rows


def dense(x: Tensor, weight: Tensor, bias: Tensor, relu: bool, dropout: float) -> Tensor:
    """(B, O), from `x` (B, I), `weight` (O, I) and `bias` (O,). Dropout needs the ReLU."""
    if runs_kernels(weight) and torch.is_autocast_enabled("cpu") and relu:
        # torch's own dropout would cost more than bf16 saves.
        out = functional.linear(x, weight / (1 - dropout), bias / (1 - dropout))
        _drop(array(out.view(torch.int16)).ravel(), float(dropout), int(torch.randint(2**32, ())))
        return out.relu_()
    is_wide = x.ndim == 2 and (relu or len(weight) > 1)  # one output would leave the lanes empty
    if runs_kernels(x) and is_wide and not torch.is_autocast_enabled("cpu"):
        if x.shape[1] != weight.shape[1] or x.dtype != weight.dtype:
            raise ValueError(f"the input must be rows × {weight.shape[1]} of {weight.dtype}")
        return _Dense.apply(x, weight, bias, relu, dropout)
    out = functional.linear(x, weight, bias)
    return functional.dropout(out.relu_(), dropout, dropout > 0) if relu else out


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, relu: bool, dropout: float
    ) -> Tensor:
        out = x.new_empty(len(x), len(weight))
        seed = int(torch.randint(2**32, ())) if dropout else 0
        ctx.parts, ctx.dropout = shares(len(x) * weight.numel()), float(dropout)
        _forward(ctx.parts, *map(array, (x, weight, bias, out)), relu, ctx.dropout, seed)
        ctx.save_for_backward(x, weight, out if relu else None)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, out = ctx.saved_tensors
        out = x.new_empty(0, 0) if out is None else out
        d_x, d_weight = x.new_empty(x.shape), x.new_empty(ctx.parts, *weight.shape)
        d_bias = x.new_zeros(ctx.parts, len(weight))
        operands = map(array, (x, weight, out, upstream, d_x, d_weight, d_bias))
        _backward(ctx.parts, *operands, ctx.dropout)
        return d_x, d_weight.sum(0), d_bias.sum(0), None, None


@parallel_kernel
def _forward(parts: int, *arguments: Any) -> None:
    in_parallel(_forward_part, parts, arguments)


@routine
def _forward_part(
    part: int,
    parts: int,
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
    relu: bool,
    dropout: float,
    seed: int,
) -> None:
    own = share(part, parts, len(x))
    x, out, first = x[own], out[own], seed + own.start * len(weight)
    outputs, inputs = weight.shape
    sums, transposed = buffer(min(_TILE, len(x)), outputs, x), buffer(inputs, outputs, x)
    transpose(transposed, weight, outputs, inputs)
    zero, scale = x.dtype.type(0), x.dtype.type(1 / (1 - dropout))
    for start in range(0, len(x), _TILE):
        tile, result = x[start : start + _TILE], out[start : start + _TILE]
        for b in range(len(tile)):
            for o in range(outputs):
                sums[b, o] = bias[o]
        add_product(sums, tile[:, :inputs], transposed, outputs)
        if not relu:
            copy(result, sums, len(tile), outputs)
            continue
        for b in range(len(tile)):
            for o in range(outputs):
                dropped = _dropped(first + (start + b) * outputs + o, dropout)
                result[b, o] = zero if (sums[b, o] <= 0) | dropped else scale * sums[b, o]


@kernel
def _drop(numbers: np.ndarray, dropout: float, seed: int) -> None:
    for place in range(len(numbers)):
        numbers[place] *= not _dropped(seed + place, dropout)


@inlined
def _dropped(counter: int, dropout: float) -> bool:
    """A draw that depends only on the place, by MurmurHash3's finaliser."""
    bits = uint32(counter)
    bits = uint32((bits ^ (bits >> 16)) * 0x85EBCA6B)
    bits = uint32((bits ^ (bits >> 13)) * 0xC2B2AE35)
    return uint32(bits ^ (bits >> 16)) < uint32(dropout * 2**32)


@parallel_kernel
def _backward(parts: int, *arguments: Any) -> None:
    in_parallel(_backward_part, parts, arguments)


@routine
def _backward_part(
    part: int,
    parts: int,
    x: np.ndarray,
    weight: np.ndarray,
    out: np.ndarray,
    upstream: np.ndarray,
    d_x: np.ndarray,
    d_weight: np.ndarray,
    d_bias: np.ndarray,
    dropout: float,
) -> None:
    """`out` is empty where there was no ReLU."""
    own = share(part, parts, len(x))
    x, out, upstream, d_x = x[own], out[own], upstream[own], d_x[own]
    (outputs, inputs), size = weight.shape, min(_TILE, len(x))
    slopes, padded = buffer(size, outputs, x), buffer(size, inputs, x)
    weights, sums = buffer(outputs, inputs, x), buffer(outputs, inputs, x)
    copy(weights, weight, outputs, inputs)
    zero, scale = x.dtype.type(0), x.dtype.type(1 / (1 - dropout))
    for start in range(0, len(x), _TILE):
        rows, above, passed = min(_TILE, len(x) - start), upstream[start:], out[start:]
        for b in range(rows):
            for o in range(outputs):
                slope = scale * above[b, o]
                slopes[b, o] = zero if len(out) and passed[b, o] <= 0 else slope
            for o in range(outputs):
                d_bias[part, o] += slopes[b, o]
        copy(padded, x[start:], rows, inputs)
        add_product(sums, slopes[:rows, :outputs].T, padded, inputs)
        padded.fill(0)
        add_product(padded, slopes[:rows, :outputs], weights, inputs)
        copy(d_x[start:], padded, rows, inputs)
    copy(d_weight[part], sums, outputs, inputs)
