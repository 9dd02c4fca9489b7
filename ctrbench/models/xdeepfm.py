"""xDeepFM (Lian et al., 2018, arXiv:1803.05170)."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

from torch import Tensor, nn

from ctrbench.features import FeatureDict
from ctrbench.layers.cin import CompressedInteractionNet
from ctrbench.layers.embedding import EmbeddingDict, LinearTerm
from ctrbench.layers.mlp import DNNLayer
from ctrbench.models.arguments import BatchNorm, Dropout, EmbedDim, HiddenDims, InitStd


class xDeepFM(nn.Module):
    """LR + CIN + DNN. Unlike the paper's code, the CIN has biases and is not split by default."""

    shorthands: ClassVar = {"H_size_list": ("cin_depth", "cin_width")}

    def __init__(
        self,
        feature_dict: FeatureDict,
        hidden_dim_list: HiddenDims,
        H_size_list: Annotated[Sequence[int], "The number of maps in each CIN layer"],
        embed_dim: EmbedDim,
        use_lr: Annotated[bool, "Whether xDeepFM has its linear term"] = True,
        use_dnn: Annotated[bool, "Whether xDeepFM has its DNN"] = True,
        dropout: Dropout = 0.0,
        batch_norm: BatchNorm = False,
        cin_activation: Annotated[str, "`identity`, `relu`, `tanh` or `sigmoid`"] = "identity",
        cin_split_half: Annotated[bool, "Half of a layer's maps are output, half go on"] = False,
        cin_bias: Annotated[bool, "Whether CIN layers have biases"] = True,
        init_std: InitStd = 0.01,
    ) -> None:
        super().__init__()
        fields = len(feature_dict)
        self.embedding = EmbeddingDict(feature_dict, embed_dim, init_std)
        self.cin = CompressedInteractionNet(
            fields, H_size_list, 1, cin_activation, cin_split_half, cin_bias
        )
        self.linear = LinearTerm(feature_dict) if use_lr else None
        self.dnn = (
            DNNLayer(fields * embed_dim, hidden_dim_list, 1, dropout, batch_norm)
            if use_dnn
            else None
        )

    @staticmethod
    def unused(settings: Mapping[str, Any]) -> dict[str, str]:
        """The settings that the others leave without effect, and why."""
        of_dnn = () if settings["use_dnn"] else ("hidden_dim_list", "dropout", "batch_norm")
        found = dict.fromkeys(of_dnn, "with model.use_dnn=false")
        if len(settings["H_size_list"]) == 1:
            found["cin_split_half"] = "on a CIN of one layer"
        return found

    @property
    def bias(self) -> Tensor:
        return self.cin.output.bias

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        embeddings = self.embedding(ids, values)
        logits = self.cin(embeddings)
        if self.linear is not None:
            logits = logits + self.linear.total(ids, values)
        if self.dnn is not None:
            logits = logits + self.dnn(embeddings.flatten(1))
        return logits[:, 0]
