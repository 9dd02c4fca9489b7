"""Optimizer steps on some rows of a table: by numba on the CPU, by torch elsewhere.

docs/training.md writes out each rule.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import uint64
from torch import Tensor

from ctrbench.kernels.parallel import in_parallel, parallel_kernel, share, shares
from ctrbench.kernels.rows import RowGradient
from ctrbench.kernels.runtime import array, routine, runs_kernels
from ctrbench.kernels.simd import prefetch, prefetch_row

SGD, ADAGRAD, ADAM = range(3)
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
_AHEAD = 6  # rows between asking for memory and using it


class Step(NamedTuple):
    rule: int
    lr: float
    l2: float  # l2·w joins the gradient
    keep: float  # the weights are first multiplied by this: AdamW's decay
    number: int  # from 1
    prior: float = 0.0  # AdaGrad only: more l2, for each step since the row was last updated


def state_width(rule: int, width: int, has_prior: bool) -> int:
    """AdaGrad keeps a row's sum, and for a prior its last step. Adam keeps its two moments."""
    return (0, 1 + has_prior, 2 * width)[rule]


def update_rows(weight: Tensor, state: Tensor, gradient: RowGradient, step: Step) -> None:
    rate, spread = step.lr, 1.0
    if step.rule == ADAM:
        rate, spread = step.lr / (1 - BETA1**step.number), (1 - BETA2**step.number) ** -0.5
    if runs_kernels(weight):
        operands = map(array, (weight, state, gradient.rows, gradient.values))
        numbers = [rate, spread, step.l2, step.keep, BETA1, 1 - BETA1, BETA2, 1 - BETA2, EPSILON]
        numbers += [step.prior, step.number]
        _update(
            _parts(weight, gradient.rows),
            *operands,
            step.rule,
            np.array(numbers, array(weight).dtype),
        )
        return
    # A repeated row gets the same result in each of its places, so the order of writes is moot.
    rows, g = gradient.rows.long(), gradient.values
    w, s = weight[rows], state[rows]
    g = (g if gradient.leader is None else g[gradient.leader]).add(w, alpha=step.l2)
    if step.prior:
        g += step.prior * (step.number - s[:, 1:]) * w
        s[:, 1] = step.number
    if step.rule == ADAGRAD:
        s[:, :1] += g.square().mean(1, keepdim=True)
        g /= s[:, :1].sqrt() + EPSILON
    elif step.rule == ADAM:
        mean, square = s.chunk(2, 1)
        mean.lerp_(g, 1 - BETA1)
        square.lerp_(g.square(), 1 - BETA2)
        g = mean / (square.sqrt() * spread + EPSILON)
    state.index_copy_(0, rows, s)
    weight.index_copy_(0, rows, w.mul_(step.keep).sub_(g, alpha=rate))


def average_rows(
    average: Tensor, as_of: Tensor, weight: Tensor, rows: Tensor, count: int, rate: float
) -> None:
    """Bring rows of a moving average from step `as_of` to step `count`; they stood still since."""
    if runs_kernels(weight):
        operands = map(array, (average, as_of, weight, rows))
        _average(_parts(weight, rows), *operands, count, rate)
        return
    rows = rows.long()
    forgotten = -torch.expm1((as_of[rows] - count).to(weight.dtype) * rate)
    average.index_copy_(0, rows, average[rows].lerp_(weight[rows], forgotten[:, None]))
    as_of.index_fill_(0, rows, count)


def _parts(weight: Tensor, rows: Tensor) -> int:
    """Short rows share cache lines, which threads would take from each other at every write."""
    return shares(reads=len(rows) * (weight.shape[1] // 4)) if weight.shape[1] >= 8 else 1


@parallel_kernel
def _update(parts: int, *arguments: Any) -> None:
    in_parallel(_update_part, parts, arguments)


@routine(_nrt=False)
def _update_part(
    part: int,
    parts: int,
    weight: np.ndarray,
    state: np.ndarray,
    rows: np.ndarray,
    gradient: np.ndarray,
    rule: int,
    numbers: np.ndarray,
) -> None:
    width = weight.shape[1]
    rate, spread, decay, keep, beta1, rest1, beta2, rest2, epsilon, prior, step = numbers
    own = share(part, parts, len(rows))
    for u in range(own.start, own.stop):
        row, ahead = uint64(rows[u]), rows[min(u + _AHEAD, own.stop - 1)]
        prefetch_row(weight, ahead * width, width)
        prefetch_row(state, ahead * state.shape[1], state.shape[1])
        l2 = decay
        if prior:
            l2, state[row, 1] = decay + prior * (step - state[row, 1]), step
        if rule == ADAM:
            for c in range(width):
                g = gradient[u, c] + l2 * weight[row, c]
                mean = beta1 * state[row, c] + rest1 * g
                square = beta2 * state[row, uint64(width + c)] + rest2 * g * g
                state[row, c], state[row, uint64(width + c)] = mean, square
                change = rate * mean / (np.sqrt(square) * spread + epsilon)
                weight[row, c] = keep * weight[row, c] - change
        else:
            size = rate
            if rule == ADAGRAD:
                squares = weight.dtype.type(0)
                for c in range(width):
                    g = gradient[u, c] + l2 * weight[row, c]
                    squares += g * g
                state[row, 0] += squares / weight.dtype.type(width)
                size = rate / (np.sqrt(state[row, 0]) + epsilon)
            for c in range(width):
                weight[row, c] -= size * (gradient[u, c] + l2 * weight[row, c])


@parallel_kernel
def _average(parts: int, *arguments: Any) -> None:
    in_parallel(_average_part, parts, arguments)


@routine(_nrt=False)
def _average_part(
    part: int,
    parts: int,
    average: np.ndarray,
    as_of: np.ndarray,
    weight: np.ndarray,
    rows: np.ndarray,
    count: int,
    rate: float,
) -> None:
    width = average.shape[1]
    own = share(part, parts, len(rows))
    for u in range(own.start, own.stop):
        row, ahead = uint64(rows[u]), rows[min(u + _AHEAD, own.stop - 1)]
        prefetch_row(average, ahead * width, width)
        prefetch_row(weight, ahead * width, width)
        prefetch(as_of, ahead)
        forgotten = weight.dtype.type(1 - np.exp((as_of[row] - count) * rate))
        as_of[row] = count
        for c in range(width):
            average[row, c] += forgotten * (weight[row, c] - average[row, c])
