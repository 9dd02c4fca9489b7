"""A plain network over the embeddings."""

from torch import Tensor, nn

from ctrbench.features import FeatureDict
from ctrbench.layers.embedding import EmbeddingDict
from ctrbench.layers.mlp import DNNLayer
from ctrbench.models.arguments import BatchNorm, Dropout, EmbedDim, HiddenDims, InitStd


class DNN(nn.Module):
    def __init__(
        self,
        feature_dict: FeatureDict,
        hidden_dim_list: HiddenDims,
        embed_dim: EmbedDim,
        dropout: Dropout = 0.0,
        batch_norm: BatchNorm = False,
        init_std: InitStd = 0.01,
    ) -> None:
        super().__init__()
        self.embedding = EmbeddingDict(feature_dict, embed_dim, init_std)
        self.dnn = DNNLayer(len(feature_dict) * embed_dim, hidden_dim_list, 1, dropout, batch_norm)

    @property
    def bias(self) -> Tensor:
        return self.dnn[-1].get_parameter("bias")

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        return self.dnn(self.embedding(ids, values).flatten(1))[:, 0]
