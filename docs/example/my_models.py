import torch

from ctrbench import LR, EmbeddingDict


class FwFM(torch.nn.Module):
    """A factorization machine with a learned weight for each pair of fields."""

    def __init__(self, feature_dict, embed_dim: int):
        super().__init__()
        self.linear = LR(feature_dict)
        self.embedding = EmbeddingDict(feature_dict, embed_dim)
        self.strengths = torch.nn.Parameter(torch.ones(len(feature_dict), len(feature_dict)))

    def forward(self, ids, values=None):
        fields = self.embedding(ids, values)
        pairs = fields @ fields.transpose(1, 2) * self.strengths.triu(1)
        return self.linear(ids, values) + pairs.sum((1, 2))
