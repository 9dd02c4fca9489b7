"""How a model is trained. `None` means "follow the model and the data's size"."""

import math
from dataclasses import dataclass

from ctrbench.errors import require, require_one_of

RULES = ("adam", "adamw", "adagrad", "sgd")
MONITORS = ("logloss", "auc", "auc-logloss", "group_auc")


@dataclass
class OptimizerSettings:
    # `adam`, `adamw`, `adagrad` or `sgd`; `auto` is the model's own choice.
    name: str = "auto"
    # The learning rate.
    lr: float | None = None
    # L2 on the parameters outside the tables (decoupled under `adamw`).
    weight_decay: float | None = None
    # Another rule for the tables.
    table_rule: str | None = None
    # The tables' learning rate; by default `lr` where that is given and the rule is the same.
    table_lr: float | None = None
    # L2 on the tables (decoupled under `adamw`).
    table_decay: float | None = None
    # The learning rate of the linear term's table; by default `table_lr` where that is given.
    linear_lr: float | None = None
    # L2 on the linear term's table; by default `table_decay` where that is given.
    linear_decay: float | None = None
    # `sparse` updates only a batch's rows; `dense` updates all, as `torch.optim` does.
    table_updates: str = "sparse"
    # Where AdaGrad's sums of squared gradients start. More holds rare features back.
    initial_accumulator: float | None = None
    # The most that the norm of all gradients, L2 included, may be; 0 for no limit.
    clip_norm: float = 0.0

    def check(self) -> None:
        require_one_of(("auto", *RULES), "optimizer.name", self.name)
        if self.table_rule is not None:
            require_one_of(RULES, "optimizer.table_rule", self.table_rule)
        require_one_of(("sparse", "dense"), "optimizer.table_updates", self.table_updates)
        _require_above_zero(self, "optimizer", "lr", "table_lr", "linear_lr")
        _require_least(
            self,
            "optimizer",
            weight_decay=0,
            table_decay=0,
            linear_decay=0,
            initial_accumulator=0,
            clip_norm=0,
        )


@dataclass
class TrainerSettings:
    # The most passes over the training rows.
    epochs: int | None = None
    # Rows in a step, over all processes together.
    batch_size: int | None = None
    # How often in an epoch the validation rows are scored and a checkpoint is written.
    evals_per_epoch: int | None = None
    # Stop after this many evaluations in a row without a new best.
    patience: int | None = None
    # What "best" means: `logloss`, `auc`, `auc-logloss` or `group_auc`.
    monitor: str = "logloss"
    # Multiply the learning rates by this after each evaluation without a new best.
    lr_decay: float = 1.0
    # Score and keep a moving average of the weights over about this many epochs; 0 for none.
    average: float | None = None
    # CPU threads; by default all that the process may use.
    threads: int | None = None
    # `float32`, or for matrix products in training, `bf16` or (on a GPU) `tf32`.
    precision: str = "float32"
    # Refuse a run that needs more memory than this; by default, than is available.
    memory_limit_gb: float | None = None
    # Write TensorBoard events to the run's folder.
    tensorboard: bool = False

    def check(self) -> None:
        _require_least(
            self, "trainer", epochs=1, batch_size=1, evals_per_epoch=1, patience=1, threads=1
        )
        _require_least(self, "trainer", average=0)
        _require_above_zero(self, "trainer", "memory_limit_gb")
        require_one_of(MONITORS, "trainer.monitor", self.monitor)
        require_one_of(("float32", "tf32", "bf16"), "trainer.precision", self.precision)
        require(0 < self.lr_decay <= 1, "trainer.lr_decay", self.lr_decay, "above 0, at most 1")


def _require_least(settings: object, group: str, **least: int) -> None:
    for name, low in least.items():
        value = getattr(settings, name)
        require(
            value is None or low <= value < math.inf, f"{group}.{name}", value, f"{low} or more"
        )


def _require_above_zero(settings: object, group: str, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        require(value is None or 0 < value < math.inf, f"{group}.{name}", value, "a number above 0")
