"""DeepFM (Guo et al., 2017, arXiv:1703.04247)."""

from torch import Tensor

from ctrbench.features import FeatureDict
from ctrbench.layers.embedding import EmbeddingDict
from ctrbench.layers.mlp import DNNLayer
from ctrbench.layers.pairs import pair_sum
from ctrbench.models.arguments import BatchNorm, Dropout, EmbedDim, HiddenDims, InitStd
from ctrbench.models.lr import LR


class DeepFM(LR):
    """LR + FM + DNN, the last two on the same embeddings."""

    def __init__(
        self,
        feature_dict: FeatureDict,
        hidden_dim_list: HiddenDims,
        embed_dim: EmbedDim,
        dropout: Dropout = 0.0,
        batch_norm: BatchNorm = False,
        init_std: InitStd = 0.01,
    ) -> None:
        super().__init__(feature_dict)
        self.embedding = EmbeddingDict(feature_dict, embed_dim, init_std)
        self.dnn = DNNLayer(len(feature_dict) * embed_dim, hidden_dim_list, 1, dropout, batch_norm)

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        embeddings = self.embedding(ids, values)
        deep = self.dnn(embeddings.flatten(1))[:, 0]
        return super().forward(ids, values) + pair_sum(embeddings) + deep
