"""How a model is trained. `None` means "follow the model and the data's size"."""

from dataclasses import dataclass


@dataclass
class OptimizerSettings:
    name: str = "adam"
    lr: float | None = None
    table_updates: str = "sparse"


@dataclass
class TrainerSettings:
    epochs: int | None = None
    batch_size: int | None = None
    patience: int | None = None
    monitor: str = "logloss"
    threads: int | None = None
    precision: str = "float32"
    memory_limit_gb: float | None = None
