"""A run's history as TensorBoard events."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ctrbench.errors import UserError
from ctrbench.extras import not_installed


def check_installed() -> None:
    if find_spec("tensorboard") is None:
        raise UserError(not_installed("trainer.tensorboard", "tensorboard"))


def write_evaluation(folder: Path, entry: dict[str, Any]) -> None:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder), filename_suffix=f".{entry['step']:012}") as writer:
        for name, value in entry.items():
            if name != "step" and value is not None:
                writer.add_scalar(name.replace("_", "/", 1), value, entry["step"])
