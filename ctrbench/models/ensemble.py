"""A weighted sum of trained models' logits."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from ctrbench.features import FeatureDict
from ctrbench.models.build import build_model


class Ensemble(nn.Module):
    """Each member has its `model` settings, its `weight`, whether it takes `values`, and `fields`:
    for each of its own fields, in order, the name in `feature_dict`.

    `trained` has the members' modules where they exist already.
    """

    def __init__(
        self,
        feature_dict: FeatureDict,
        members: list[dict[str, Any]],
        trained: Sequence[nn.Module] | None = None,
    ) -> None:
        super().__init__()
        widths = [feature.get("tokens", 1) for feature in feature_dict.values()]
        bounds = [0, *accumulate(widths)]
        spans = {name: range(*bounds[at : at + 2]) for at, name in enumerate(feature_dict)}
        self.members = nn.ModuleList()
        for at, member in enumerate(members):
            own = {name: feature_dict[shared] for name, shared in member["fields"].items()}
            model = trained[at] if trained else build_model(member["model"], own)
            columns = [column for shared in member["fields"].values() for column in spans[shared]]
            self.members.append(_Member(model, columns, member["weight"], member["values"]))
        self.register_buffer("bias", torch.zeros(1), persistent=False)

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        return sum((member(ids, values) for member in self.members), self.get_buffer("bias"))


class _Member(nn.Module):
    columns: Tensor

    def __init__(self, model: nn.Module, columns: list[int], weight: float, values: bool) -> None:
        super().__init__()
        self.model, self.weight, self.takes_values = model, weight, values
        self.register_buffer("columns", torch.tensor(columns), persistent=False)

    def forward(self, ids: Tensor, values: Tensor | None) -> Tensor:
        own = None
        if values is not None and self.takes_values:
            own = values.index_select(1, self.columns)
        return self.weight * self.model(ids.index_select(1, self.columns), own)
