"""Settings that follow the model's behaviour and the data's size. docs/training.md has reasons."""

import math

import torch

from ctrbench.config.schema import (
    OptimizerSettings,
    ResolvedOptimizer,
    ResolvedTrainer,
    TrainerSettings,
)
from ctrbench.training.probe import Behaviour

_LR = {"adam": 1e-3, "adamw": 1e-3, "adagrad": 0.02, "sgd": 0.1}


def resolve(
    model: Behaviour, rows: int, optimizer: OptimizerSettings, trainer: TrainerSettings
) -> tuple[ResolvedOptimizer, ResolvedTrainer]:
    resolved = _trainer(model, rows, trainer)
    return _optimizer(model, rows, resolved.batch_size, optimizer), resolved


def _trainer(model: Behaviour, rows: int, given: TrainerSettings) -> ResolvedTrainer:
    # Without a network a step is so cheap that longer ones pay, while their gradients fit memory.
    is_cheap = not model.has_network and rows >= 200_000 and model.fields <= 50
    steps, largest = (64, 16384) if is_cheap else (128, 4096)
    return ResolvedTrainer.filled(
        given,
        epochs=30,
        batch_size=2 ** round(math.log2(min(max(rows / steps, 32), largest))),
        evals_per_epoch=2 if rows < 5_000_000 else 4,
        patience=4,
        average=0.4 if rows < 200_000 else 0.2 if model.has_network else 0.0,
        threads=torch.get_num_threads(),
    )


def _optimizer(
    model: Behaviour, rows: int, batch_size: int, given: OptimizerSettings
) -> ResolvedOptimizer:
    name, rule = given.name, given.table_rule or given.name.replace("auto", "adagrad")
    if name == "auto":
        name = "adam" if model.has_network else "adagrad"
    table_lr, linear_lr, table_decay = _LR[rule], _LR[rule], 0.01 if rule == "adamw" else 0.0
    if rule == "adagrad":
        table_lr, linear_lr = _adagrad_rates(model, rows)
        table_decay = 0.08 / batch_size if given.table_updates == "sparse" else 0.0
    # What the user says of all parameters holds for the tables, and of those for the linear term.
    given_table_lr = given.table_lr or (given.lr if rule == name else None)
    return ResolvedOptimizer.filled(
        given.replace(name=name, table_rule=rule),
        lr=_LR[name],
        weight_decay=0.01 if name == "adamw" else 0.0,
        table_lr=given_table_lr or table_lr,
        linear_lr=given_table_lr or linear_lr,
        table_decay=table_decay,
        linear_decay=given.table_decay or 0.0,
        initial_accumulator=1 / batch_size**2 if "adagrad" in (name, rule) else None,
    )


def _adagrad_rates(model: Behaviour, rows: int) -> tuple[float, float]:
    """Every field moves the logit, so more fields need shorter steps, and so do more rows."""
    small = 30_000 / min(max(rows, 30_000), 1_000_000)
    vectors = min(0.5, 4 / model.fields * small**0.25)
    if model.partners:
        crowding = model.partners ** (0.2 if model.has_network else 0.4)
        vectors = min(vectors, 3 / model.fields**1.2 / crowding * small**0.4)
    linear = 0.34 / model.fields**0.5 * small**0.2
    return float(f"{vectors:.2g}"), float(f"{linear:.2g}")
