"""A moving average of a model's weights, at a cost that follows the batch."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ctrbench.kernels.rows import RowGradient
from ctrbench.kernels.runtime import zeros
from ctrbench.kernels.updates import average_rows
from ctrbench.training.optimizer import Gradient, Optimizer, as_rows


class Average:
    """After each step, average += (1 − exp(−1 / steps))·(weight − average).

    A table's row stands still between its updates, so its average catches up in one go just before
    the next one. The result is that of averaging every row at every step.
    """

    def __init__(self, optimizer: Optimizer, steps: float) -> None:
        parts = optimizer.parts if steps else {}
        self.rate = 1 / steps if steps else math.inf
        self.weights = {name: part.weight for name, part in parts.items()}
        self.means = {
            name: zeros(weight, *weight.shape).copy_(weight.detach())
            for name, weight in self.weights.items()
        }
        self.as_of = {
            name: torch.zeros(len(part.weight), dtype=torch.int64, device=part.weight.device)
            for name, part in parts.items()
            if part.is_sparse
        }
        self.dense = [name for name in self.weights if name not in self.as_of]

    @property
    def state(self) -> dict[str, Tensor]:
        return self.means | {f"{name}.as_of": steps for name, steps in self.as_of.items()}

    def before_step(self, gradients: dict[str, Gradient], count: int) -> None:
        for name, gradient in gradients.items():
            if name in self.as_of and isinstance(gradient, RowGradient):
                self._catch_up(name, gradient.rows, count - 1)

    @torch.no_grad()
    def after_step(self) -> None:
        for name in self.dense:
            self.means[name].lerp_(self.weights[name], -math.expm1(-self.rate))

    @contextmanager
    def applied(self, count: int) -> Iterator[None]:
        """Put the averages after `count` steps in place of the weights."""
        for name, as_of in self.as_of.items():
            self._catch_up(name, torch.arange(len(as_of), device=as_of.device).int(), count)
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _catch_up(self, name: str, rows: Tensor, count: int) -> None:
        mean, weight = as_rows(self.means[name]), as_rows(self.weights[name])
        average_rows(mean, self.as_of[name], weight, rows, count, self.rate)

    def _swap(self) -> None:
        for name, weight in self.weights.items():
            weight.data, self.means[name] = self.means[name], weight.data
