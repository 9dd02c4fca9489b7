"""A model's settings, which are the arguments of its constructor."""

import inspect
import pkgutil
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ctrbench.config.validation import require_known, typed
from ctrbench.errors import UserError, require

ENSEMBLE: dict[str, Any] = {"name": "ensemble", "_target_": "ctrbench.models.ensemble.Ensemble"}
_MOST_LAYERS = 100


def model_settings(given: Mapping[str, Any], typed_in: Collection[str] = ()) -> dict[str, Any]:
    """Check `given` and fill in the defaults. `typed_in` has the keys from the command line."""
    given = dict(given)
    head = {key: given.pop(key, None) for key in ("name", "_target_")}
    for key, value in head.items():
        require(isinstance(value, str), f"model.{key}", "not set", f"`{key}:` in the model's YAML")
    cls = model_class(head)
    require_known(given, setting_names(cls), "model.", owner=str(head["name"]))
    known = parameters(cls)
    # Defaults are written out, so that a saved run does not change when a constructor does.
    given |= {
        key: parameter.default
        for key, parameter in known.items()
        if key not in given and isinstance(parameter.default, int | float | str | list | tuple)
    }
    for key, names in _shorthands(cls).items():
        shape = {name: given.pop(name, None) for name in names}
        if any(value is not None for value in shape.values()):
            given[key] = _layer_sizes(key, given.get(key), shape, typed_in)
    for key, parameter in known.items():
        if key not in given and parameter.default is parameter.empty:
            raise UserError(f"model.{key} has no default; give it a value")
    return head | {key: typed(given[key], _type_of(known[key]), f"model.{key}") for key in given}


def model_class(model: Mapping[str, Any]) -> Any:
    """The class that `_target_` names. A user's may lie in the working folder, as under -m."""
    from torch import nn

    target = str(model.get("_target_"))
    if not is_packaged(target) and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"model._target_ is {target}, which cannot be imported ({error}); "
            "name a class of an installed package, or add its folder to PYTHONPATH"
        ) from error
    is_module = isinstance(found, type) and issubclass(found, nn.Module)
    require(is_module, "model._target_", target, "a torch.nn.Module class")
    return found


def target_of(cls: type) -> str:
    """The `_target_` that names a class which the caller already has."""
    if "<locals>" in cls.__qualname__:
        raise UserError(
            f"{cls.__name__} is defined in a function; move it to its module's top level"
        )
    return f"{cls.__module__}:{cls.__qualname__}"


def is_packaged(target: str) -> bool:
    return target.startswith("ctrbench.")


def is_ensemble(model: Mapping[str, Any]) -> bool:
    return model.get("_target_") == ENSEMBLE["_target_"]


def setting_names(cls: type) -> list[str]:
    return [*parameters(cls), *(name for names in _shorthands(cls).values() for name in names)]


def parameters(cls: type) -> dict[str, inspect.Parameter]:
    """The constructor's arguments that can be given by name, after the first: `feature_dict`."""
    try:
        signature = inspect.signature(cls, eval_str=True)
    except NameError:  # annotated with a name that is imported for type checkers only
        signature = inspect.signature(cls)
    named = {}
    for name, parameter in list(signature.parameters.items())[1:]:
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            named[name] = parameter
        elif parameter.kind is parameter.VAR_KEYWORD and (base := cls.__base__):
            # `**kwargs` would hide a misspelt key, so it stands for what the base class takes.
            # The subclass may supply any of those itself, so none is required.
            for inherited in parameters(base).values():
                named.setdefault(inherited.name, inherited.replace(default=...))
    return named


def shorthand_values(model: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """For each list of layer sizes, its depth and width under the keys that users type."""
    found = {}
    for key, (depth, width) in _shorthands(model_class(model)).items():
        if sizes := list(model.get(key) or ()):
            common = sizes[0] if len(set(sizes)) == 1 else sizes
            found[f"model.{key}"] = {f"model.{depth}": len(sizes), f"model.{width}": common}
    return found


def _shorthands(cls: type) -> dict[str, tuple[str, str]]:
    """Lists of layer sizes that can also be given by depth and width, which are easier to sweep."""
    known = parameters(cls)
    declared: dict[str, tuple[str, str]] = getattr(cls, "shorthands", {})
    return {key: names for key, names in declared.items() if known.keys() & {key, *names} == {key}}


def _layer_sizes(key: str, sizes: Any, shape: dict[str, Any], typed_in: Collection[str]) -> Any:
    """`shape` has the depth and the width; one that is None is taken from `sizes`."""
    if f"model.{key}" in typed_in:
        for name, value in shape.items():
            if value is not None and f"model.{name}" in typed_in:
                raise UserError(f"model.{key} and model.{name} both size these layers; give one")
        return sizes
    sizes = typed(sizes or [], list[int], f"model.{key}")
    found = dict(zip(shape, (len(sizes), sizes[0] if sizes else 0), strict=True))
    for name, value in shape.items():
        if value is not None:
            found[name] = typed(value, int, f"model.{name}")
        require(found[name] >= 1, f"model.{name}", found[name], "1 or more")
    (depth_name, depth), (_, width) = found.items()
    require(depth <= _MOST_LAYERS, f"model.{depth_name}", depth, f"{_MOST_LAYERS} or fewer")
    return [width] * depth


def _type_of(parameter: inspect.Parameter) -> Any:
    if parameter.annotation is not parameter.empty:
        return parameter.annotation
    return type(parameter.default) if type(parameter.default) in (bool, float, str) else Any
