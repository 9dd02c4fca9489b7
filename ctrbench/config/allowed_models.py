"""The model of a saved run. A folder may be a stranger's, so it never chooses what is imported."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ctrbench.config import PACKAGED
from ctrbench.config.model import ENSEMBLE, is_ensemble, is_packaged, model_settings, target_of
from ctrbench.errors import UserError


def saved_model(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The model's settings as the folder has them: their `_target_` is not to be imported."""
    if not isinstance(model := config.get("model"), dict):
        raise UserError(f"{folder} does not say which model it holds; copy it again")
    return model


def known_model(config: dict[str, Any], folder: Path, own: Sequence[Path]) -> dict[str, Any]:
    """The saved model's settings, with a `_target_` that a packaged or `own` config names."""
    model = saved_model(config, folder)
    if is_ensemble(model):
        members = [m | {"model": known_model(m, folder, own)} for m in _members(model, folder)]
        return ENSEMBLE | {"members": members}
    name, target = str(model.get("name")), str(model.get("_target_"))
    known = [(c["name"], c["_target_"]) for c in model_configs(own, outside=folder)]
    if target not in (known_target for _, known_target in known):
        # A class may have moved since. But a user's subclass is not the packaged model of its name.
        moved_to = dict(known).get(name)
        if not moved_to or is_packaged(moved_to) != is_packaged(target):
            raise UserError(
                f"{folder} holds the model {name!r} of class {target!r}, which no config here "
                "names; if you trust that class, make it the `_target_` of a file in ./conf/model, "
                "or name the folder of its config with --config-dir"
            )
        target = moved_to
    return model_settings(model | {"_target_": target})


def model_of_classes(
    config: dict[str, Any], folder: Path, own: Sequence[Path], classes: Sequence[type]
) -> dict[str, Any]:
    """The saved settings with the caller's class. An ensemble's members find theirs by name."""
    model, targets = saved_model(config, folder), [target_of(cls) for cls in classes]
    if any(f"{cls.__module__}.{cls.__name__}" == ENSEMBLE["_target_"] for cls in classes):
        raise UserError("model_class is for an ensemble's members; pass their classes, or none")
    if not is_ensemble(model):
        if len(targets) > 1:
            raise UserError(f"{folder} holds one model; pass one class as model_class")
        return model_settings(model | {"_target_": targets[0]})
    by_name, members = {_class_name(target): target for target in targets}, []
    for member in _members(model, folder):
        saved = saved_model(member, folder)
        if target := by_name.get(_class_name(str(saved.get("_target_")))):
            members.append(member | {"model": model_settings(saved | {"_target_": target})})
        else:
            members.append(member | {"model": known_model(member, folder, own)})
    return ENSEMBLE | {"members": members}


def _class_name(target: str) -> str:
    return target.replace(":", ".").rpartition(".")[2]


def _members(model: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
    members, keys = model.get("members"), {"model", "weight", "values", "fields"}
    if (
        not isinstance(members, list)
        or not members
        or not all(isinstance(member, dict) and member.keys() == keys for member in members)
    ):
        raise UserError(f"{folder} does not say which members it holds; copy it again")
    return members


def require_known_model(config: dict[str, Any], folder: Path, own: Sequence[Path]) -> None:
    """Refuse saved settings that are about to be run as they stand, unless their class is known."""
    target = known_model(config, folder, own)["_target_"]
    if target != config["model"].get("_target_"):
        raise UserError(f"{folder} was started with another class than {target}; start a new run")


def model_configs(own: Sequence[Path], outside: Path | None = None) -> Iterator[dict[str, Any]]:
    """Each model config that names a class. Read without Hydra, whose start-up is slow."""
    for file in (file for folder in (PACKAGED, *own) for file in folder.glob("model/**/*.yaml")):
        if not (outside and file.resolve().is_relative_to(outside.resolve())):
            with suppress(yaml.YAMLError, KeyError, TypeError):
                config = yaml.safe_load(file.read_bytes())
                yield config | {key: str(config[key]) for key in ("name", "_target_")}
