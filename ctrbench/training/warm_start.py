"""Starting from an earlier run's weights, with vocabularies that have grown since."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ctrbench.errors import UserError
from ctrbench.features import UNKNOWN, FeatureDict
from ctrbench.layers.embedding import EmbeddingDict
from ctrbench.models.build import build_model
from ctrbench.training import checkpoint

_FREE_TO_CHANGE = ("_target_", "dropout", "init_std")


def check_same_model(earlier: Mapping[str, Any], model: Mapping[str, Any], folder: Path) -> None:
    for key, value in earlier.items():
        if key not in _FREE_TO_CHANGE and model.get(key) != value:
            setting = "model" if key == "name" else f"model.{key}"
            raise UserError(
                f"{setting} is {model.get(key)}, but {folder} was trained with {value}; "
                "init_from needs the same model"
            )


@torch.no_grad()
def copy_weights(
    model: nn.Module, settings: Mapping[str, Any], earlier_features: FeatureDict, weights: Path
) -> None:
    """A new feature starts as "unknown" was, so every row scores as it did before."""
    earlier = build_model(settings, earlier_features)
    state = earlier.state_dict()
    checkpoint.load_into(state, weights)
    for path, table in model.named_modules():
        if isinstance(table, EmbeddingDict):
            old: Any = earlier.get_submodule(path)
            for field in table.spans:
                table[field][:] = old[field][UNKNOWN]
                table[field][: len(old[field])] = old[field]
            state[f"{path}.weight"] = table.weight
    model.load_state_dict(state)
