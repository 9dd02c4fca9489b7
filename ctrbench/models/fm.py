"""Factorization machine (Rendle, ICDM 2010)."""

from torch import Tensor

from ctrbench.features import FeatureDict
from ctrbench.layers.embedding import EmbeddingDict
from ctrbench.layers.pairs import pair_sum
from ctrbench.models.arguments import EmbedDim, InitStd
from ctrbench.models.lr import LR


class FM(LR):
    """LR + the dot products of all pairs of fields."""

    def __init__(
        self, feature_dict: FeatureDict, embed_dim: EmbedDim, init_std: InitStd = 0.01
    ) -> None:
        super().__init__(feature_dict)
        self.embedding = EmbeddingDict(feature_dict, embed_dim, init_std)

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        return super().forward(ids, values) + pair_sum(self.embedding(ids, values))
