"""FinalMLP (Mao et al., 2023, arXiv:2304.00902)."""

from collections.abc import Sequence
from typing import Annotated

import torch
from torch import Tensor, nn

from ctrbench.errors import require
from ctrbench.features import FeatureDict
from ctrbench.layers.embedding import EmbeddingDict
from ctrbench.layers.mlp import DNNLayer
from ctrbench.models.arguments import BatchNorm, Dropout, EmbedDim, HiddenDims, InitStd


class FinalMLP(nn.Module):
    """Two gated DNNs, joined by a bilinear form in each of `heads` parts.

    Each gate reads a learned vector; the paper's other choice, chosen fields, is left out.
    """

    def __init__(
        self,
        feature_dict: FeatureDict,
        hidden_dim_list: HiddenDims,
        second_dim_list: Annotated[Sequence[int], "The widths of FinalMLP's second DNN"],
        embed_dim: EmbedDim,
        heads: Annotated[int, "The bilinear form's parts; a divisor of both last widths"] = 10,
        gate_dim: Annotated[int, "The hidden width of FinalMLP's gates"] = 64,
        dropout: Dropout = 0.0,
        batch_norm: BatchNorm = False,
        init_std: InitStd = 0.01,
    ) -> None:
        super().__init__()
        width, streams = len(feature_dict) * embed_dim, (hidden_dim_list, second_dim_list)
        positive = min(second_dim_list, default=0) >= 1
        require(positive, "model.second_dim_list", second_dim_list, "widths of 1 or more")
        require(gate_dim >= 1, "model.gate_dim", gate_dim, "1 or more")
        self.embedding = EmbeddingDict(feature_dict, embed_dim, init_std)
        self.contexts = nn.Parameter(torch.empty(2, 1, embed_dim).uniform_(-0.01, 0.01))
        self.gates = nn.ModuleList(DNNLayer(embed_dim, [gate_dim], width) for _ in streams)
        self.streams = nn.ModuleList(DNNLayer(width, s, None, dropout, batch_norm) for s in streams)
        first, second = hidden_dim_list[-1], second_dim_list[-1]
        divides = heads >= 1 and first % heads == second % heads == 0
        require(divides, "model.heads", heads, f"a divisor of {first} and {second}")
        self.bilinear = nn.Parameter(torch.zeros(heads, first // heads, second // heads))
        self.output = nn.Linear(first + second, 1)

    @property
    def bias(self) -> Tensor:
        return self.output.bias

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        x = self.embedding(ids, values).flatten(1)
        outs = [
            stream(x * (2 * gate(context).sigmoid()))
            for stream, gate, context in zip(self.streams, self.gates, self.contexts, strict=True)
        ]
        first, second = (out.unflatten(1, (len(self.bilinear), -1)) for out in outs)
        joined = (torch.einsum("bhi,hij->bhj", first, self.bilinear) * second).sum((1, 2))
        return self.output(torch.cat(outs, 1))[:, 0] + joined
