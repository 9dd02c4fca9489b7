"""DCN (Wang et al., 2017, arXiv:1708.05123) and DCNv2 (Wang et al., 2020, arXiv:2008.13535)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctrbench.features import FeatureDict
from ctrbench.layers.cross import CrossNet
from ctrbench.layers.embedding import EmbeddingDict
from ctrbench.layers.mlp import DNNLayer


class DCN(nn.Module):
    """A cross network beside a DNN, read by one linear unit."""

    matrix = False

    def __init__(
        self,
        feature_dict: FeatureDict,
        hidden_dim_list: Sequence[int],
        embed_dim: int,
        cross_depth: int = 3,
        dropout: float = 0.0,
        batch_norm: bool = False,
        init_std: float = 0.01,
    ) -> None:
        super().__init__()
        width = len(feature_dict) * embed_dim
        self.embedding = EmbeddingDict(feature_dict, embed_dim, init_std)
        self.cross = CrossNet(width, cross_depth, self.matrix)
        self.dnn = DNNLayer(width, hidden_dim_list, None, dropout, batch_norm)
        self.output = nn.Linear(width + hidden_dim_list[-1], 1)

    @property
    def bias(self) -> Tensor:
        return self.output.bias

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        x = self.embedding(ids, values).flatten(1)
        return self.output(torch.cat([self.cross(x), self.dnn(x)], 1))[:, 0]


class DCNv2(DCN):
    """DCN with a full matrix in each cross layer: the paper's parallel form, without low rank."""

    matrix = True
