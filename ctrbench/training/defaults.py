"""Settings that follow the model and the data's size. docs/training.md gives the reasons."""

import math
from dataclasses import asdict, replace
from typing import Any, TypeVar

from ctrbench.errors import UserError
from ctrbench.training.settings import OptimizerSettings, TrainerSettings

Filled = TypeVar("Filled", OptimizerSettings, TrainerSettings)

_ALL_TABLES = ("lr", "fm", "ffm")  # but for a bias
# Where pairs of vectors go straight to the logit, how fast the rate falls with the fields.
_PAIRS = {"ffm": 1.2, "deepfm": 1.4, "fm": 1.6}
_LR = {"adam": 1e-3, "adamw": 1e-3, "adagrad": 0.02, "sgd": 0.1}


def resolve(
    model: str, rows: int, fields: int, optimizer: OptimizerSettings, trainer: TrainerSettings
) -> tuple[OptimizerSettings, TrainerSettings]:
    trainer = _trainer(model, rows, fields, trainer)
    return _optimizer(model, rows, fields, trainer.batch_size or 1, optimizer), trainer


def _trainer(model: str, rows: int, fields: int, given: TrainerSettings) -> TrainerSettings:
    # A table model's step is so cheap that longer ones pay, while their gradients fit in memory.
    is_cheap = model in _ALL_TABLES and rows >= 200_000 and fields <= 50
    steps, largest = (64, 16384) if is_cheap else (128, 4096)
    return _filled(
        given,
        epochs=30,
        batch_size=2 ** round(math.log2(min(max(rows / steps, 32), largest))),
        evals_per_epoch=2 if rows < 5_000_000 else 4,
        patience=4,
        average=0.4 if rows < 200_000 else 0.0 if model in _ALL_TABLES else 0.2,
    )


def _optimizer(
    model: str, rows: int, fields: int, batch_size: int, given: OptimizerSettings
) -> OptimizerSettings:
    if given.name == "auto":
        given = replace(given, name="adagrad" if model in _ALL_TABLES else "adam")
        given = _filled(given, table_rule="adagrad")
    given = _filled(given, table_rule=given.name)
    rule, uses_adagrad = str(given.table_rule), "adagrad" in (given.name, given.table_rule)
    if given.initial_accumulator is not None and not uses_adagrad:
        raise UserError("optimizer.initial_accumulator is for adagrad alone; drop it")

    # What the user says of all parameters holds for the tables, and of those for the linear term.
    if rule == given.name:
        given = _filled(given, table_lr=given.lr)
    given = _filled(given, linear_lr=given.table_lr, linear_decay=given.table_decay)
    if rule == "adagrad":
        # Every field moves the logit, so more fields need shorter steps, and so do more rows.
        small = 30_000 / min(max(rows, 30_000), 1_000_000)
        power = _PAIRS.get(model)
        embedding_lr = 3 / fields**power * small**0.4 if power else 4 / fields * small**0.25
        given = _filled(
            given,
            table_lr=float(f"{min(0.5, embedding_lr):.2g}"),
            linear_lr=float(f"{0.34 / fields**0.5 * small**0.2:.2g}"),
            table_decay=0.08 / batch_size if given.table_updates == "sparse" else 0.0,
        )
    return _filled(
        given,
        lr=_LR[given.name],
        weight_decay=0.01 if given.name == "adamw" else 0.0,
        table_lr=_LR[rule],
        linear_lr=_LR[rule],
        table_decay=0.01 if rule == "adamw" else 0.0,
        linear_decay=0.0,
        initial_accumulator=1 / batch_size**2 if uses_adagrad else None,
    )


def _filled(given: Filled, **defaults: Any) -> Filled:
    unset = {name for name, value in asdict(given).items() if value is None}
    return replace(given, **{name: defaults[name] for name in unset & set(defaults)})
