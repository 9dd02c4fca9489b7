"""Models as users write them, none of which borrows ctrbench's names for its parts."""

import torch
from torch import nn

from ctrbench import FFM, LR, EmbeddingDict, xDeepFM


class CopyOfFM(nn.Module):
    def __init__(self, feature_dict, embed_dim: int = 10):
        super().__init__()
        self.first = LR(feature_dict)
        self.second = EmbeddingDict(feature_dict, embed_dim)

    def forward(self, ids, values=None):
        vectors = self.second(ids, values)
        return self.first(ids, values) + (vectors @ vectors.transpose(1, 2)).triu(1).sum((1, 2))


class CopyOfFFM(nn.Module):
    """It keeps a vector for a field's own field too, and returns a column."""

    def __init__(self, feature_dict, embed_dim: int = 4):
        super().__init__()
        self.first = EmbeddingDict(feature_dict, 1, init_std=0)
        self.second = EmbeddingDict(feature_dict, len(feature_dict) * embed_dim)
        self.bias = nn.Parameter(torch.zeros(1))

    def forward(self, ids, values=None):
        vectors = self.second(ids, values)
        vectors = vectors.unflatten(2, (vectors.shape[1], -1))
        pairs = (vectors * vectors.transpose(1, 2)).sum(3).triu(1).sum((1, 2))
        return self.first(ids, values).sum(1) + pairs[:, None] + self.bias


class TorchOnlyFM(nn.Module):
    """It leaves torch to start its vectors, changes `ids` in place, and clamps its logits."""

    def __init__(self, feature_dict, embed_dim: int = 10):
        super().__init__()
        sizes = torch.tensor([feature["vocab_size"] for feature in feature_dict.values()])
        self.widths = [feature["tokens"] for feature in feature_dict.values()]
        starts = (sizes.cumsum(0) - sizes).repeat_interleave(torch.tensor(self.widths))
        self.register_buffer("starts", starts)
        self.first = nn.Parameter(torch.zeros(int(sizes.sum())))
        self.second = nn.Embedding(int(sizes.sum()), embed_dim)

    def forward(self, ids, values=None):
        rows, values = ids.add_(self.starts), torch.ones(ids.shape) if values is None else values
        columns = (self.second(rows) * values[:, :, None]).split(self.widths, 1)
        vectors = torch.stack([field.sum(1) for field in columns], 1)
        pairs = (vectors @ vectors.transpose(1, 2)).triu(1).sum((1, 2))
        return ((self.first[rows] * values).sum(1) + pairs).clamp(-10, 10)


class PlainChild(xDeepFM):
    pass


class FFMWithoutPairs(FFM):
    def forward(self, ids, values=None):
        return LR.forward(self, ids, values)


class SiteOnly(nn.Module):
    def __init__(self, feature_dict):
        super().__init__()
        self.place = list(feature_dict).index("site")
        self.table = EmbeddingDict({"site": feature_dict["site"]}, 1)

    def forward(self, ids, values=None):
        return self.table(ids[:, self.place, None]).squeeze()


class Faulty(LR):
    def __init__(self, feature_dict, fault: str):
        super().__init__(feature_dict)
        self.fault = fault
        self.size = feature_dict["absent"] if fault == "lookup" else None

    def forward(self, ids, values=None):
        logits = super().forward(ids, values)
        faults = {"matrix": logits[:, None] + logits, "scalar": logits.sum(), "pair": (logits, 0)}
        return (faults | {"sigmoid": logits.sigmoid()})[self.fault]
