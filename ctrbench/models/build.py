"""From a model's settings to the module."""

import pkgutil
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ctrbench.errors import UserError
from ctrbench.features import FeatureDict


def model_class(settings: Mapping[str, Any]) -> type[nn.Module]:
    target = settings.get("_target_")
    try:
        found = pkgutil.resolve_name(str(target))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"model._target_ is {target}, which cannot be imported ({error}); "
            "name a class of an installed package, or add its folder to PYTHONPATH"
        ) from error
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise UserError(f"model._target_ is {target}; use a torch.nn.Module class")
    return found


def build_model(settings: Mapping[str, Any], feature_dict: FeatureDict) -> nn.Module:
    """The model, with a `bias` of one number that shifts all its logits."""
    arguments = {key: value for key, value in settings.items() if key not in ("name", "_target_")}
    model = model_class(settings)(feature_dict, **arguments)
    return model if isinstance(getattr(model, "bias", None), Tensor) else _WithBias(model)


@torch.no_grad()
def shift_bias(model: Any, change: float) -> None:
    model.bias.add_(change)


class _WithBias(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.bias = model, nn.Parameter(torch.zeros(1))

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        return self.model(ids, values).reshape(-1) + self.bias
