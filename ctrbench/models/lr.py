"""Logistic regression, alone or as the linear term of another model."""

import torch
from torch import Tensor, nn

from ctrbench.features import FeatureDict
from ctrbench.layers.embedding import LinearTerm


class LR(nn.Module):
    """One weight per feature, and a bias."""

    def __init__(self, feature_dict: FeatureDict) -> None:
        super().__init__()
        self.table = LinearTerm(feature_dict)
        self.bias = nn.Parameter(torch.zeros(1))

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        return self.table.total(ids, values)[:, 0] + self.bias
