"""Everything that defines one run, as plain typed objects."""

from dataclasses import dataclass, field
from typing import Any

from ctrbench.data.schema import DataSettings
from ctrbench.errors import UserError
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


def from_dict(config: dict[str, Any]) -> Settings:
    """The settings that `dataclasses.asdict` turned into a run's config.yaml."""
    sections = {"data": DataSettings, "optimizer": OptimizerSettings, "trainer": TrainerSettings}
    try:
        return Settings(**config | {name: kind(**config[name]) for name, kind in sections.items()})
    except (KeyError, TypeError) as error:
        raise UserError(f"config.yaml does not hold the settings of a run: {error}") from error
