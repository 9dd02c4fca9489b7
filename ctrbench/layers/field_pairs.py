"""Field-aware pairs: Σ_{i<j} ⟨v[x_i, field j], v[x_j, field i]⟩.

B rows, F fields, K = embed_dim.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ctrbench.errors import UserError, require
from ctrbench.features import FeatureDict
from ctrbench.kernels import field_pairs
from ctrbench.kernels.parallel import shares
from ctrbench.kernels.rows import RowGradient
from ctrbench.kernels.runtime import array, empty, runs_kernels
from ctrbench.layers.embedding import EmbeddingDict


class FieldAwarePairs(nn.Module):
    """A feature's row in `table` holds its F − 1 vectors for the other fields, in order."""

    def __init__(self, feature_dict: FeatureDict, embed_dim: int, init_std: float = 0.01) -> None:
        super().__init__()
        require(embed_dim >= 1, "model.embed_dim", embed_dim, "1 or more")
        if len(feature_dict) < 2:
            raise UserError("FFM needs two fields or more to form a pair; use model=lr")
        self.table = EmbeddingDict(feature_dict, (len(feature_dict) - 1) * embed_dim, init_std)

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        if runs_kernels(self.table.weight) and not (values is not None and values.requires_grad):
            return _Pairs.apply(self.table.weight, self.table, *self.table.operands(ids, values))
        fields = len(self.table.spans)
        vectors = self.table(ids, values).unflatten(2, (fields - 1, -1))  # (B, F, F − 1, K)
        # Field i's vector for j > i sits at (i, j − 1), and j's for i at (j, i).
        products = (vectors[:, :-1] * vectors[:, 1:].transpose(1, 2)).sum(3)
        return products.triu().sum((1, 2))

    def backpropagate(
        self, ids: Tensor, values: Tensor | None, rest: Tensor, labels: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Both passes of the weighted logloss of `rest` + pairs, with the table read once.

        Leaves the table's gradient, and returns the logits and their gradient.
        """
        logits, slopes = rest.detach().clone(), weights.clone()
        operands = self.table.operands(ids, values)
        gradient = _gradient(self.table, *operands, slopes, logits, labels)
        if (dense := self.table.deliver(gradient)) is not None:
            self.table.weight.backward(dense)
        return logits, slopes


def _parts(weight: Tensor, rows: np.ndarray) -> int:
    return shares(reads=rows.size * (1 + weight.shape[1] // 16))


def _gradient(
    table: EmbeddingDict,
    rows: Any,
    values: Any,
    slopes: Tensor,
    logits: Tensor,
    labels: Tensor,
) -> RowGradient:
    weight, distinct = table.weight, table.finder.distinct(rows)
    sums = empty(2 * rows.size, weight.shape[1], dtype=weight.dtype)
    places = np.full((_parts(weight, rows), len(distinct.rows)), -1, np.int32)
    batch = array(weight), rows, values, array(table.fields), distinct.slots, distinct.known
    field_pairs.gradient(
        len(places), places, array(sums), *batch, *map(array, (slopes, logits, labels))
    )
    return RowGradient(torch.from_numpy(distinct.rows), sums[: len(distinct.rows)])


class _Pairs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, table: EmbeddingDict, rows: Any, values: Any) -> Tensor:
        ctx.batch = table, rows, values
        ctx.save_for_backward(weight)  # so that autograd notices a change before the backward pass
        out = weight.new_empty(len(rows))
        batch = array(weight), rows, values, array(table.fields)
        field_pairs.scores(_parts(weight, rows), *batch, array(out))
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (_,), (table, rows, values) = ctx.saved_tensors, ctx.batch
        none = upstream.new_empty(0)
        return table.deliver(_gradient(table, rows, values, upstream, none, none)), None, None, None
