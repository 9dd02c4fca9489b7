"""Settings that follow the model's behaviour and the data's size. docs/training.md has reasons."""

import math

import torch

from ctrbench.config.schema import (
    OptimizerSettings,
    ResolvedOptimizer,
    ResolvedTrainer,
    TrainerSettings,
)
from ctrbench.data.settings import MANY_ROWS
from ctrbench.training.probe import Behaviour

_LR = {"adam": 1e-3, "adamw": 1e-3, "adagrad": 0.02, "sgd": 0.1}


def resolve(
    model: Behaviour, rows: int, optimizer: OptimizerSettings, trainer: TrainerSettings
) -> tuple[ResolvedOptimizer, ResolvedTrainer]:
    resolved = _trainer(model, rows, (optimizer.table_rule or optimizer.name) == "sgd", trainer)
    return _optimizer(model, rows, resolved.batch_size, optimizer), resolved


def _trainer(model: Behaviour, rows: int, is_sgd: bool, given: TrainerSettings) -> ResolvedTrainer:
    # Without a network a step is so cheap that longer ones pay, while their gradients fit memory.
    is_cheap = not model.has_network and rows >= 200_000 and model.fields <= 50
    steps, largest = (64, 16384) if is_cheap else (128, 4096)
    if is_sgd:  # a rare feature's step shrinks with the batch, and no accumulator makes up for it
        largest = 256
    return ResolvedTrainer.filled(
        given,
        epochs=30,
        batch_size=2 ** round(math.log2(min(max(rows / steps, 32), largest))),
        evals_per_epoch=2 if rows < 5_000_000 else 4,
        patience=4,
        average=0.4 if rows < MANY_ROWS else 0.2 if model.has_network else 0.0,
        threads=torch.get_num_threads(),
    )


def _optimizer(
    model: Behaviour, rows: int, batch_size: int, given: OptimizerSettings
) -> ResolvedOptimizer:
    name, rule = given.name, given.table_rule or given.name.replace("auto", "adagrad")
    if name == "auto":
        name = "adam" if model.has_network else "adagrad"
    table_lr, linear_lr, table_decay = _LR[rule], _LR[rule], 0.01 if rule == "adamw" else 0.0
    is_sparse_adagrad = rule == "adagrad" and given.table_updates == "sparse"
    if rule == "sgd":  # as high as the features that every row has can bear
        table_lr = linear_lr = float(f"{min(1, 20 / model.fields):.2g}")
    if rule == "adagrad":
        table_lr, linear_lr = _adagrad_rates(model, rows)
        table_decay = 0.08 / batch_size if is_sparse_adagrad else 0.0
    # What the user says of all parameters holds for the tables, and of those for the linear term.
    given_table_lr = given.table_lr or (given.lr if rule == name else None)
    # Small batches and wide tables are too noisy for long steps.
    growth = round(max(1.0, min(batch_size / 512, (40 / model.fields) ** 1.5, 8.0)), 1)
    return ResolvedOptimizer.filled(
        given.replace(name=name, table_rule=rule),
        lr=_LR[name],
        weight_decay=0.01 if name == "adamw" else 0.0,
        table_lr=given_table_lr or table_lr,
        linear_lr=given_table_lr or linear_lr,
        table_lr_growth=growth if is_sparse_adagrad and not given_table_lr else 1.0,
        table_decay=table_decay,
        table_prior=2.0 if is_sparse_adagrad else 0.0,
        linear_decay=given.table_decay or 0.0,
        initial_accumulator=1 / batch_size**2 if "adagrad" in (name, rule) else None,
    )


def _adagrad_rates(model: Behaviour, rows: int) -> tuple[float, float]:
    """Every field moves the logit, so more fields need shorter steps, and so do more rows."""
    small = 30_000 / min(max(rows, 30_000), 1_000_000)
    vectors = min(0.5, 4 / model.fields * small**0.1)
    if model.partners:
        crowding = model.partners ** (0.2 if model.has_network else 0.4)
        vectors = min(vectors, 3 / model.fields**1.2 / crowding * small**0.2)
    linear = min(0.5, 0.75 / model.fields**0.8) * small**0.05
    return float(f"{vectors:.2g}"), float(f"{linear:.2g}")
