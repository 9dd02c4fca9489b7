"""How much memory training needs, worked out before any of it is allocated."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import psutil
import torch

from ctrbench.errors import UserError
from ctrbench.features import FeatureDict
from ctrbench.layers.embedding import EmbeddingDict
from ctrbench.models.build import build_model
from ctrbench.training.settings import OptimizerSettings, TrainerSettings

_GB = 1e9
_MOMENTS = {"sgd": 0, "adagrad": 1}  # per parameter; else Adam's two


class Needs(NamedTuple):
    """In bytes."""

    weights: int
    optimizer: int
    copies: int  # the best weights, and the moving average
    batch: int


def needs(
    model: Mapping[str, Any],
    feature_dict: FeatureDict,
    optimizer: OptimizerSettings,
    trainer: TrainerSettings,
) -> Needs:
    with torch.device("meta"):
        module = build_model(model, feature_dict)
    tables = [m.weight for m in module.modules() if isinstance(m, EmbeddingDict)]
    in_tables, weights = sum(t.nbytes for t in tables), sum(p.nbytes for p in module.parameters())
    table_rule = optimizer.table_rule or optimizer.name.replace("auto", "adagrad")
    state = (weights - in_tables) * (1 + _MOMENTS.get(optimizer.name, 2))
    if optimizer.table_updates == "dense":
        state += in_tables * (1 + _MOMENTS.get(table_rule, 2))
    elif table_rule == "adagrad":
        state += sum(4 * len(table) for table in tables)
    else:
        state += in_tables * _MOMENTS.get(table_rule, 2)
    tokens = sum(feature.get("tokens", 1) for feature in feature_dict.values())
    # Per row of a batch: its vectors and each layer's outputs, with their gradients.
    floats = tokens * sum(table.shape[1] for table in tables) + sum(
        model.get("hidden_dim_list", [])
    )
    floats += sum(model.get("H_size_list", [])) * model.get("embed_dim", 0)
    batch = 8 * floats * (trainer.batch_size or 0)
    return Needs(weights, state, weights * (2 if trainer.average else 1), batch)


def training_bytes(
    model: Mapping[str, Any], feature_dict: FeatureDict, optimizer: OptimizerSettings
) -> int:
    return sum(needs(model, feature_dict, optimizer, TrainerSettings()))


def check_fits(needed: Needs, limit_gb: float | None, device: torch.device) -> None:
    if limit_gb is not None:
        room, source = limit_gb * _GB, "trainer.memory_limit_gb allows"
    elif device.type == "cuda":
        room, source = torch.cuda.mem_get_info(device)[0], "the GPU has free"
    else:
        room, source = psutil.virtual_memory().available, "this machine has available"
    if sum(needed) > room:
        weights, state, copies, batch = map(_size, needed)
        raise UserError(
            f"training needs {_size(sum(needed))}, and {source} {_size(room)}: {weights} of "
            f"weights, {state} of optimizer state, {copies} for the best and averaged weights, "
            f"{batch} for a batch. Shrink it with a lower model.embed_dim or trainer.batch_size, "
            "a higher data.min_count, data.hash_buckets, optimizer=adagrad or trainer.average=0"
        )


def _size(count: float) -> str:
    return f"{count / _GB:,.1f} GB" if count >= _GB else f"{count / 1e6:,.1f} MB"
