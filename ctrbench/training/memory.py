"""How much memory training needs, worked out before any of it is allocated."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import psutil
import torch

from ctrbench.config.schema import ResolvedSettings
from ctrbench.errors import UserError
from ctrbench.features import FeatureDict
from ctrbench.models.build import parameter_shapes
from ctrbench.training.devices import choose_device
from ctrbench.training.probe import Behaviour
from ctrbench.training.scoring import ROWS_AT_ONCE

_GB = 1e9
_MOMENTS = {"sgd": 0, "adagrad": 1, "adam": 2, "adamw": 2}  # numbers kept for each parameter
# Measured on Linux: the libraries and the loader's rows take 300 MB, and a run that first compiles
# the kernels and encodes its data is left with 200 MB more.
_PROCESS = 500_000_000
_PER_SCORED_ROW = 100  # the metrics sort a whole split, in float64


class Needs(NamedTuple):
    """The peak of private memory, in bytes. A checkpoint is written from the tensors in place."""

    weights: int
    optimizer: int
    copies: int  # the best weights, and the moving average
    step: int
    evaluation: int  # beside a step's, since the process keeps what a step frees
    process: int


def needs(
    settings: ResolvedSettings, features: FeatureDict, model: Behaviour, scored_rows: int
) -> Needs:
    """On the settings' device. `scored_rows` is the size of the larger held-out split."""
    optimizer, trainer = settings.optimizer, settings.trainer
    on_cpu = choose_device(settings.device).type == "cpu"
    ids = trainer.batch_size * sum(feature.get("tokens", 1) for feature in features.values())
    shapes = parameter_shapes(settings.model, features)
    state = gradients = scratch = 0
    for name, weight in shapes.items():
        is_table, size = name in model.tables, weight.nbytes
        moments = _MOMENTS[optimizer.table_rule if is_table else optimizer.name]
        is_sparse = is_table and optimizer.table_updates == "sparse"
        state += weight.itemsize * len(weight) if is_sparse and moments == 1 else size * moments
        if is_table:
            state += len(weight) * (4 + 12 * bool(trainer.average))  # finding and averaging rows
            # Each thread sums the distinct rows that it meets. A GPU gathers a row for every id.
            rows = min(ids, trainer.threads * len(weight)) if on_cpu else 4 * ids
            gradients += rows * size // len(weight)
        if not (is_sparse and name in model.row_tables):
            gradients += size
            # One parameter at a time has temporary copies: a layer has three in each thread.
            scratch = max(scratch, size * (3 * trainer.threads if on_cpu and not is_table else 2))
    outputs = 0 if model.is_fused and on_cpu else 4 * model.floats_per_row
    weights = sum(weight.nbytes for weight in shapes.values())
    return Needs(
        weights=weights,
        optimizer=state,
        copies=weights * (2 if trainer.average else 1),
        # The layers' outputs, their gradients, and what is computed between layers.
        step=gradients + scratch + 3 * outputs * trainer.batch_size,
        evaluation=outputs * min(scored_rows, ROWS_AT_ONCE)
        + _PER_SCORED_ROW * scored_rows * on_cpu,
        process=_PROCESS * on_cpu,
    )


def check_fits(needed: Needs, limit_gb: float | None, device: torch.device) -> None:
    if limit_gb is not None:
        room, source = limit_gb * _GB, "trainer.memory_limit_gb allows"
    elif device.type == "cuda":
        room, source = torch.cuda.mem_get_info(device)[0], "the GPU has free"
    else:
        held = min(psutil.Process().memory_info().rss, needed.process)
        room, source = psutil.virtual_memory().available + held, "this machine has available"
    if sum(needed) > room:
        weights, state, copies, step, evaluation, process = map(_size, needed)
        raise UserError(
            f"training needs {_size(sum(needed))}, and {source} {_size(room)}: {weights} of "
            f"weights, {state} of optimizer state, {copies} for the best and averaged weights, "
            f"{step} for a step, {evaluation} for evaluation and {process} for the process. "
            "Shrink it with a lower model.embed_dim or trainer.batch_size, a higher "
            "data.min_count, data.hash_buckets, optimizer=adagrad or trainer.average=0"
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
