"""The one table class: a row of numbers for every value of every field.

B rows of a batch, T id columns, F fields, W numbers in a table row.
"""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ctrbench.errors import require
from ctrbench.features import FeatureDict
from ctrbench.kernels.parallel import shares
from ctrbench.kernels.rows import RowFinder, RowGradient, pool, pool_gradient
from ctrbench.kernels.runtime import array, empty, runs_kernels


class EmbeddingDict(nn.Module):
    """Maps `ids` and `values` (B, T) to one vector per field, (B, F, embed_dim).

    All fields share one `weight`, one after another; `table[name]` is a field's part of it.
    Its gradient is an ordinary dense one, unless `row_gradients` is a list: the backward pass then
    appends the gradient of just the rows that were read.
    """

    starts: Tensor
    sizes: Tensor
    fields: Tensor

    def __init__(self, feature_dict: FeatureDict, embed_dim: int, init_std: float = 0.01) -> None:
        super().__init__()
        require(embed_dim >= 1, "model.embed_dim", embed_dim, "1 or more")
        require(init_std >= 0, "model.init_std", init_std, "0 or more")
        sizes = [feature["vocab_size"] for feature in feature_dict.values()]
        bounds = [0, *accumulate(sizes)]
        require(0 < bounds[-1] < 2**31, "the number of features", bounds[-1], "1 to 2³¹ − 1")
        self.spans = {name: slice(*bounds[f : f + 2]) for f, name in enumerate(feature_dict)}
        tokens = [feature.get("tokens", 1) for feature in feature_dict.values()]
        fields = [f for f, count in enumerate(tokens) for _ in range(count)]
        starts = [bounds[f] for f in fields]
        self.register_buffer("fields", torch.tensor(fields), persistent=False)
        self.register_buffer("starts", torch.tensor(starts), persistent=False)
        self.finder = RowFinder(starts, [sizes[f] for f in fields])
        self.register_buffer("sizes", torch.tensor(self.finder.sizes), persistent=False)
        self.row_gradients: list[RowGradient] | None = None

        allocate = empty if self.fields.is_cpu else torch.empty
        weight = allocate(bounds[-1], embed_dim, dtype=torch.get_default_dtype())
        bound = init_std * 3**0.5
        self.weight = nn.Parameter(weight.uniform_(-bound, bound))

    def __getitem__(self, name: str) -> Tensor:
        return self.weight[self.spans[name]]

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        return self._pooled(ids, values, by_field=True)

    def total(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        """The sum over all fields, (B, W)."""
        return self._pooled(ids, values, by_field=False)[:, 0]

    def operands(self, ids: Tensor, values: Tensor | None) -> tuple[np.ndarray, Any]:
        """A batch as kernels take it: checked table rows, and values of the table's type."""
        self._check(ids, values)
        values = self.weight.new_empty(0, 0) if values is None else values.to(self.weight.dtype)
        return self.finder.rows(ids), array(values)

    def deliver(self, gradient: RowGradient) -> Tensor | None:
        """Keep a gradient for the trainer, or give it to autograd as a dense one."""
        if self.row_gradients is None:
            return gradient.dense(self.weight)
        self.row_gradients.append(gradient)
        return None

    def _check(self, ids: Tensor, values: Tensor | None) -> None:
        if ids.shape[1:] != self.fields.shape or ids.is_floating_point():
            raise ValueError(f"ids must be integers, rows × {len(self.fields)}, not {ids.shape}")
        if values is not None and values.shape != ids.shape:
            raise ValueError(f"values must have the shape of ids, not {values.shape}")

    def _pooled(self, ids: Tensor, values: Tensor | None, by_field: bool) -> Tensor:
        if runs_kernels(self.weight) and not (values is not None and values.requires_grad):
            into = self.fields if by_field else torch.zeros_like(self.fields)
            return _Pool.apply(self.weight, self, *self.operands(ids, values), array(into))
        self._check(ids, values)
        # An id outside its field goes outside the table, which the lookup refuses on every device
        # and in ONNX. A check of our own would make a GPU wait.
        rows = torch.where((ids >= 0) & (ids < self.sizes), ids + self.starts, len(self.weight))
        if self.row_gradients is None:
            vectors = nn.functional.embedding(rows, self.weight)
        else:
            vectors = _Gather.apply(self.weight, self, rows)
        if values is not None:
            vectors = vectors * values[:, :, None].to(vectors.dtype)
        if not by_field:
            return vectors.sum(1, keepdim=True)
        if len(self.fields) == len(self.spans):
            return vectors
        widths = np.unique(self.finder.starts, return_counts=True)[1].tolist()
        return torch.stack([tokens.sum(1) for tokens in vectors.split(widths, 1)], 1)


class LinearTerm(EmbeddingDict):
    """One weight per feature, from zero."""

    def __init__(self, feature_dict: FeatureDict) -> None:
        super().__init__(feature_dict, 1, init_std=0.0)


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, table: EmbeddingDict, rows: Any, values: Any, into: Any
    ) -> Tensor:
        ctx.batch = table, rows, values, into
        out = weight.new_empty(len(rows), into[-1] + 1, weight.shape[1])
        pool(shares(reads=rows.size), array(weight), rows, values, into, array(out))
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        table, rows, values, into = ctx.batch
        distinct = table.finder.distinct(rows)
        sums = upstream.new_zeros(len(distinct.rows), upstream.shape[2])
        pool_gradient(array(upstream), distinct.slots, values, into, array(sums))
        gradient = RowGradient(torch.from_numpy(distinct.rows), sums)
        return table.deliver(gradient), None, None, None, None


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, table: EmbeddingDict, rows: Tensor) -> Tensor:
        ctx.batch = table, rows
        return nn.functional.embedding(rows, weight)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        table, rows = ctx.batch
        gradient = RowGradient.summed(rows.flatten(), upstream.flatten(0, 1), len(table.weight))
        return table.deliver(gradient), None, None
