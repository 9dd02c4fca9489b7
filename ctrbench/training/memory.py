"""How much memory training needs, worked out before any of it is allocated."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import psutil
import torch

from ctrbench.config.schema import ResolvedSettings
from ctrbench.errors import UserError
from ctrbench.features import FeatureDict
from ctrbench.models.build import parameter_shapes
from ctrbench.training.probe import Behaviour

_GB = 1e9
_MOMENTS = {"sgd": 0, "adagrad": 1, "adam": 2, "adamw": 2}  # numbers kept for each parameter


class Needs(NamedTuple):
    """In bytes."""

    weights: int
    optimizer: int
    copies: int  # the best weights, and the moving average
    batch: int


def needs(settings: ResolvedSettings, features: FeatureDict, model: Behaviour) -> Needs:
    optimizer, trainer = settings.optimizer, settings.trainer
    weights = state = 0
    for name, weight in parameter_shapes(settings.model, features).items():
        weights += weight.nbytes
        if name not in model.tables:
            state += weight.nbytes * (1 + _MOMENTS[optimizer.name])  # and its gradient
            continue
        if optimizer.table_updates == "dense":
            state += weight.nbytes * (1 + _MOMENTS[optimizer.table_rule])
        elif optimizer.table_rule == "adagrad":
            state += weight.itemsize * len(weight)
        else:
            state += weight.nbytes * _MOMENTS[optimizer.table_rule]
        state += 8 * len(weight) * bool(trainer.average)  # when each row was last averaged
    batch = 2 * 4 * model.floats_per_row * trainer.batch_size  # with their gradients
    return Needs(weights, state, weights * (2 if trainer.average else 1), batch)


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


def check_can_be_built(model: Mapping[str, Any], features: FeatureDict) -> None:
    """The probe holds two copies of the model and their gradients, on the CPU."""
    size = 4 * sum(weight.nbytes for weight in parameter_shapes(model, features).values())
    if size > (room := psutil.virtual_memory().available):
        raise UserError(
            f"training needs over {_size(size)} whatever the vocabularies, and this machine has "
            f"{_size(room)} available; use a lower model.embed_dim or smaller layers"
        )


def _size(count: float) -> str:
    return f"{count / _GB:,.1f} GB" if count >= _GB else f"{count / 1e6:,.1f} MB"
