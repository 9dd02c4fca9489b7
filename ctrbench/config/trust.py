"""The model of a saved run. A folder may be a stranger's, so it never chooses what is imported."""

from pathlib import Path
from typing import Any

from ctrbench.config.compose import Configs
from ctrbench.config.model import model_settings
from ctrbench.errors import UserError


def known_model(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The saved model's settings, with the `_target_` that a config outside `folder` gives it."""
    model = config.get("model")
    if not isinstance(model, dict):
        raise UserError(f"{folder} does not say which model it holds; copy it again")
    name, target = model.get("name"), model.get("_target_")
    is_inside = Path.cwd().is_relative_to(folder.resolve())
    configs = Configs(None if is_inside else Path("conf"))
    known = {}
    # The config of the same name nearly always settles it, and each one read takes time.
    for option in sorted(configs.options("model"), key=lambda option: option != name):
        candidate = configs.compose([f"model={option}"]).model
        known[candidate.get("name")] = candidate.get("_target_")
        if candidate.get("_target_") == target:
            break
    else:
        # A class may have moved since. But a user's subclass is not the packaged model of its name.
        moved_to = known.get(str(name))
        if not moved_to or _is_packaged(moved_to) != _is_packaged(target):
            raise UserError(
                f"{folder} holds the model {name} ({target}), which no config here names. If you "
                f"trust that class, name it as `_target_` in ./conf/model/{name}.yaml"
            )
        target = moved_to
    return model_settings(model | {"_target_": target}, set())


def require_known_model(config: dict[str, Any], folder: Path) -> None:
    """Refuse saved settings that are about to be run as they stand, unless their class is known."""
    model = known_model(config, folder)
    if model["_target_"] != config["model"].get("_target_"):
        raise UserError(
            f"{folder} was started with another class than {model['_target_']}; start a new run"
        )


def _is_packaged(target: object) -> bool:
    return str(target).startswith("ctrbench.")
