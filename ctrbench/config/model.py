"""A model's settings, which are the arguments of its constructor."""

import sys
from pathlib import Path
from typing import Any

from ctrbench.config.validation import UnknownSetting, arguments, parameters, suggestion, typed
from ctrbench.errors import UserError, require

CIN_LIST = "H_size_list"
CIN_SHAPE = ("cin_depth", "cin_width")


def model_settings(given: dict[str, Any], typed_in: set[str]) -> dict[str, Any]:
    """Check `given` and fill in the defaults. `typed_in` has the keys from the command line."""
    given = dict(given)
    head = {key: given.pop(key, None) for key in ("name", "_target_")}
    for key, value in head.items():
        require(isinstance(value, str), f"model.{key}", "not set", f"`{key}:` in the model's YAML")
    known = dict(list(parameters(model_class(head)).items())[1:])  # the first is feature_dict
    known.pop("feature_dict", None)
    shorthand = [key for key in CIN_SHAPE if CIN_LIST in known and key not in known]
    shape = {key: given.pop(key, None) for key in shorthand}
    for key in given:
        if key not in known:
            hint = suggestion(str(key), [*known, *shorthand], "model.") if known else "it has none"
            message = f"model.{key} is not a setting of {head['name']}; {hint}"
            raise UnknownSetting(f"model.{key}", message)
    # Defaults are written out, so that a saved run does not change when a constructor does.
    defaults = {
        key: list(parameter.default) if isinstance(parameter.default, tuple) else parameter.default
        for key, parameter in known.items()
        if isinstance(parameter.default, bool | int | float | str | list | tuple)
    }
    given |= {key: value for key, value in defaults.items() if key not in given}
    if any(value is not None for value in shape.values()):
        given[CIN_LIST] = _cin_list(given.get(CIN_LIST), shape, typed_in)
    return head | arguments(given, known, "model.")


def model_class(model: dict[str, Any]) -> type:
    from ctrbench.models import build

    allow_own_modules(model)
    return build.model_class(model)


def target_of(cls: type) -> str:
    """The `_target_` that names a class which the caller already has."""
    if "<locals>" in cls.__qualname__:
        raise UserError(
            f"{cls.__name__} is defined in a function; move it to its module's top level"
        )
    return f"{cls.__module__}:{cls.__qualname__}"


def is_packaged(target: str) -> bool:
    return target.startswith("ctrbench.")


def allow_own_modules(model: dict[str, Any]) -> None:
    """Let a user's model live in the working folder, as it could under `python -m`."""
    if not is_packaged(model["_target_"]) and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _cin_list(sizes: Any, shape: dict[str, Any], typed_in: set[str]) -> Any:
    if f"model.{CIN_LIST}" in typed_in:
        for key, value in shape.items():
            if value is not None and f"model.{key}" in typed_in:
                raise UserError(f"model.{CIN_LIST} and model.{key} both shape the CIN; give one")
        return sizes
    sizes = typed(sizes or [], list[int], f"model.{CIN_LIST}")
    from_list = {"cin_depth": len(sizes), "cin_width": sizes[0] if sizes else 0}
    for key, value in shape.items():
        if value is not None:
            from_list[key] = typed(value, int, f"model.{key}")
        require(from_list[key] >= 1, f"model.{key}", from_list[key], "1 or more")
    depth, width = from_list.values()
    require(depth <= 100, "model.cin_depth", depth, "100 or fewer")
    return [width] * depth
