"""Settings that follow the model and the data's size. docs/training.md lists the values."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from ctrbench.training.settings import OptimizerSettings, TrainerSettings

Filled = TypeVar("Filled", OptimizerSettings, TrainerSettings)

_SHALLOW = ("lr", "fm", "ffm")  # all tables, but for a bias
_LR = {"adam": 1e-3, "adamw": 1e-3, "adagrad": 0.02, "sgd": 0.1}


@dataclass(frozen=True)
class Job:
    model: str
    rows: int


def resolve(
    model: Mapping[str, Any], rows: int, optimizer: OptimizerSettings, trainer: TrainerSettings
) -> tuple[OptimizerSettings, TrainerSettings]:
    job = Job(model["name"], rows)
    trainer = _trainer(job, trainer)
    return _optimizer(job, optimizer, trainer.batch_size or 1), trainer


def _trainer(job: Job, given: TrainerSettings) -> TrainerSettings:
    batch_size = 2 ** round(math.log2(min(max(job.rows / 128, 32), 4096)))
    return _filled(
        given,
        epochs=30,
        batch_size=batch_size,
        evals_per_epoch=2,
        patience=3,
        average=0.5 if job.rows < 200_000 else 0.0,
        value_dropout=0.15 if job.rows < 200_000 else 0.0,
    )


def _optimizer(job: Job, given: OptimizerSettings, batch_size: int) -> OptimizerSettings:
    if given.name == "auto":
        given = replace(given, name="adagrad" if job.model in _SHALLOW else "adam")
        given = _filled(given, table_rule="adagrad")
    given = _filled(given, table_rule=given.name, lr=_LR[given.name])
    rules = (given.name, given.table_rule)
    return _filled(
        given,
        table_lr=given.lr if given.table_rule == given.name else _LR[str(given.table_rule)],
        weight_decay=0.01 if given.name == "adamw" else 0.0,
        table_decay=0.01 if given.table_rule == "adamw" else 0.0,
        initial_accumulator=1 / batch_size**2 if "adagrad" in rules else None,
    )


def _filled(given: Filled, **defaults: Any) -> Filled:
    unset = {name for name, value in asdict(given).items() if value is None}
    return replace(given, **{name: defaults[name] for name in unset & set(defaults)})
