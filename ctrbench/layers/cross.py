"""The cross networks of DCN and DCNv2."""

import torch
from torch import Tensor, nn

from ctrbench.errors import require


class CrossNet(nn.Module):
    """Each layer is x ← x + x₀·(wᵀx) + b, or with `matrix`, x ← x + x₀ ⊙ (Wx + b)."""

    def __init__(self, width: int, depth: int, matrix: bool) -> None:
        super().__init__()
        require(depth >= 1, "model.cross_depth", depth, "1 or more")
        outputs = width if matrix else 1
        self.layers = nn.ModuleList(nn.Linear(width, outputs, bias=matrix) for _ in range(depth))
        self.shifts = None if matrix else nn.Parameter(torch.zeros(depth, width))

    def forward(self, x0: Tensor) -> Tensor:
        x = x0
        for depth, layer in enumerate(self.layers):
            x = torch.addcmul(x, x0, layer(x))
            if self.shifts is not None:
                x = x.add_(self.shifts[depth])
        return x
