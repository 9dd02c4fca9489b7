"""xDeepFM (Lian et al., 2018, arXiv:1803.05170)."""

from collections.abc import Sequence

from torch import Tensor, nn

from ctrbench.features import FeatureDict
from ctrbench.layers.cin import CompressedInteractionNet
from ctrbench.layers.embedding import EmbeddingDict, LinearTerm
from ctrbench.layers.mlp import DNNLayer


class xDeepFM(nn.Module):
    """LR + CIN + DNN. Unlike the paper's code, the CIN has biases and is not split by default."""

    def __init__(
        self,
        feature_dict: FeatureDict,
        hidden_dim_list: Sequence[int],
        H_size_list: Sequence[int],
        embed_dim: int,
        use_lr: bool = True,
        use_dnn: bool = True,
        dropout: float = 0.0,
        batch_norm: bool = False,
        cin_activation: str = "identity",
        cin_split_half: bool = False,
        cin_bias: bool = True,
        init_std: float = 0.01,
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
