"""Everything that defines one run, as plain typed objects."""

from dataclasses import dataclass, field
from typing import Any

from ctrbench.data.schema import DataSettings
from ctrbench.training.settings import OptimizerSettings, TrainerSettings


@dataclass
class Settings:
    data: DataSettings = field(default_factory=DataSettings)
    # `name`, `_target_` (the class), and the arguments of its constructor after `feature_dict`.
    model: dict[str, Any] = field(default_factory=dict)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    device: str = "auto"
    seed: int = 1
    init_from: str | None = None
