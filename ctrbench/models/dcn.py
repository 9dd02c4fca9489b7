"""DCN (Wang et al., 2017, arXiv:1708.05123) and DCNv2 (Wang et al., 2020, arXiv:2008.13535)."""

from typing import Annotated

from torch import Tensor, nn

from ctrbench.features import FeatureDict
from ctrbench.layers.cross import MatrixCross, VectorCross
from ctrbench.models.arguments import BatchNorm, Dropout, EmbedDim, HiddenDims, InitStd
from ctrbench.models.dnn import DNN


class DCN(DNN):
    """A cross network beside a DNN."""

    cross_class: type[nn.Module] = VectorCross

    def __init__(
        self,
        feature_dict: FeatureDict,
        hidden_dim_list: HiddenDims,
        embed_dim: EmbedDim,
        cross_depth: Annotated[int, "The number of cross layers"] = 3,
        dropout: Dropout = 0.0,
        batch_norm: BatchNorm = False,
        init_std: InitStd = 0.01,
    ) -> None:
        super().__init__(feature_dict, hidden_dim_list, embed_dim, dropout, batch_norm, init_std)
        self.cross = self.cross_class(len(feature_dict) * embed_dim, cross_depth)

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        x = self.embedding(ids, values).flatten(1)
        return self.cross(x) + self.dnn(x)[:, 0]


class DCNv2(DCN):
    """DCN with a full matrix in each cross layer: the paper's parallel form, without low rank."""

    cross_class = MatrixCross
