"""The cross networks of DCN and DCNv2, each read by a linear unit. B rows, W numbers in each."""

import torch
from torch import Tensor, nn

from ctrbench.errors import require
from ctrbench.layers.mlp import Dense


class VectorCross(nn.Module):
    """Each layer is x ← x + x₀·(wᵀx) + b. Maps (B, W) to (B,).

    So x is always a multiple of x₀ plus the biases so far, and one product with x₀ serves all.
    """

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        require(depth >= 1, "model.cross_depth", depth, "1 or more")
        self.vectors = nn.Linear(width, depth + 1, bias=False)  # each layer's w, then the output's
        self.shifts = nn.Parameter(torch.zeros(depth, width))

    def forward(self, x0: Tensor) -> Tensor:
        dots = self.vectors(x0).unbind(1)
        shifted = (self.shifts.cumsum(0) * self.vectors.weight[1:]).sum(1)
        multiple, dot = torch.ones_like(dots[0]), dots[0]
        for with_x0, with_shift in zip(dots[1:], shifted, strict=True):
            multiple = multiple + dot
            dot = multiple * with_x0 + with_shift
        return dot


class MatrixCross(nn.Module):
    """Each layer is x ← x + x₀ ⊙ (Wx + b). Maps (B, W) to (B,)."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        require(depth >= 1, "model.cross_depth", depth, "1 or more")
        self.layers = nn.ModuleList(Dense(width, width) for _ in range(depth))
        self.output = nn.Linear(width, 1, bias=False)

    def forward(self, x0: Tensor) -> Tensor:
        x = x0
        for layer in self.layers:
            x = (x0 * layer(x)).add_(x)
        return self.output(x)[:, 0]
