"""From a model's settings to the module."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ctrbench.config.model import model_class
from ctrbench.errors import UserError
from ctrbench.features import FeatureDict
from ctrbench.kernels import torch_state


def build_model(settings: Mapping[str, Any], feature_dict: FeatureDict) -> nn.Module:
    """The model, returning (rows,) logits, with a `bias` that is added to them."""
    arguments = {key: value for key, value in settings.items() if key not in ("name", "_target_")}
    model = model_class(settings)(feature_dict, **arguments)
    model.register_forward_hook(_one_logit_per_row)
    return model if isinstance(getattr(model, "bias", None), Tensor) else _WithBias(model)


def parameter_shapes(settings: Mapping[str, Any], feature_dict: FeatureDict) -> dict[str, Tensor]:
    """The model's parameters, as tensors that take no memory."""
    try:
        with torch.device("meta"):
            return dict(build_model(settings, feature_dict).named_parameters())
    except (RuntimeError, TypeError):  # the constructor reads the numbers in a tensor of its own
        with torch_state.borrowed():
            return dict(build_model(settings, feature_dict).to("meta").named_parameters())


@torch.no_grad()
def shift_bias(model: Any, change: float) -> None:
    model.bias.add_(change)


def _one_logit_per_row(model: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> Tensor:
    rows = inputs[0].shape[0]
    is_tensor = isinstance(output, Tensor)
    # A bare `squeeze()` leaves one row's logit without any dimension.
    if is_tensor and output.numel() == rows and output.shape[1:].numel() == 1:
        return output if output.ndim == 1 else output.reshape(-1)
    found = f"the shape {tuple(output.shape)}" if is_tensor else f"a {type(output).__name__}"
    raise UserError(
        f"{type(model).__name__}.forward returns {found} for {rows} rows; "
        f"return one logit for each row, in the shape ({rows},)"
    )


class _WithBias(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.bias = model, nn.Parameter(torch.zeros(1))

    def forward(self, ids: Tensor, values: Tensor | None = None) -> Tensor:
        return self.model(ids, values) + self.bias
