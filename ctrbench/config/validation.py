"""Plain values, checked against the annotations of a dataclass or a constructor."""

import dataclasses
import difflib
import inspect
import math
import types
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

from ctrbench.errors import UserError

_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    type(None): "null",
}
_LISTS = (list, tuple, Sequence, Collection, Iterable)
_MAPPINGS = (dict, Mapping)


class UnknownSetting(UserError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    """What to offer in place of `word`: the nearest known one, or else all of them."""
    by_lower = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7):
        return f"did you mean {prefix}{by_lower[close[0]]}?"
    return "use one of " + ", ".join(by_lower.values())


def parameters(cls: type) -> dict[str, inspect.Parameter]:
    """The constructor's arguments that can be given by name."""
    try:
        signature = inspect.signature(cls, eval_str=True)
    except NameError:  # annotated with a name that is imported for type checkers only
        signature = inspect.signature(cls)
    named = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            named[name] = parameter
        elif parameter.kind is parameter.VAR_KEYWORD and (base := cls.__base__):
            # `**kwargs` would hide a misspelt key, so it stands for what the base class takes.
            for inherited in parameters(base).values():
                named.setdefault(inherited.name, inherited.replace(default=...))
    return named


def arguments(
    given: Mapping[str, Any], known: Mapping[str, inspect.Parameter], prefix: str
) -> dict[str, Any]:
    """`given`, with each value of its parameter's type."""
    for name in given:
        if name not in known:
            hint = suggestion(str(name), known, prefix)
            raise UnknownSetting(f"{prefix}{name}", f"{prefix}{name} is not a setting; {hint}")
    for name, parameter in known.items():
        if name not in given and parameter.default is parameter.empty:
            raise UserError(f"{prefix}{name} has no default; give it a value")
    return {
        name: typed(value, _type_of(known[name]), prefix + name) for name, value in given.items()
    }


def typed(value: Any, annotation: Any, key: str) -> Any:
    """`value` as the annotation asks, or a refusal that names the setting `key`."""
    kinds = alternatives(annotation)
    # Among several types, text is the last resort: "10" under `int | str` is a number.
    for kind in sorted(kinds, key=lambda kind: kind is str):
        with suppress(_Mismatch):
            return _convert(value, kind, key)
    shown = "null" if value is None else repr(value)
    raise UserError(f"{key} is {shown}; use {' or '.join(map(_describe, kinds))}")


def alternatives(annotation: Any) -> tuple[Any, ...]:
    is_union = get_origin(annotation) in (typing.Union, types.UnionType)
    return get_args(annotation) if is_union else (annotation,)


def is_list(kind: Any) -> bool:
    return (get_origin(kind) or kind) in _LISTS


class _Mismatch(Exception):
    pass


def _type_of(parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty and type(parameter.default) in (bool, float, str):
        return type(parameter.default)
    return parameter.annotation


def _convert(value: Any, kind: Any, key: str) -> Any:
    inner = get_args(kind)
    if kind in _NAMES:
        return _scalar(value, kind)
    if get_origin(kind) is Literal:
        if value in inner:
            return value
    elif is_list(kind):
        if isinstance(value, list):
            item = inner[0] if inner else Any
            return [typed(each, item, f"{key}[{at}]") for at, each in enumerate(value)]
    elif (get_origin(kind) or kind) in _MAPPINGS:
        if isinstance(value, dict):
            item = inner[1] if inner else Any
            return {name: typed(each, item, f"{key}.{name}") for name, each in value.items()}
    elif isinstance(kind, type) and dataclasses.is_dataclass(kind):
        if isinstance(value, dict):
            return kind(**arguments(value, parameters(kind), f"{key}."))
    elif isinstance(value, float) and kind is not Any:
        return typed(value, float, key)
    else:
        return value  # not a type that YAML can spell, so its owner checks it
    raise _Mismatch


def _scalar(value: Any, kind: type) -> Any:
    if kind is bool and str(value).lower() in ("true", "false", "yes", "no"):
        return str(value).lower() in ("true", "yes")
    if kind in (int, float) and type(value) in (int, float, str):
        with suppress(ValueError, OverflowError):
            number = float(value)
            if kind is float and math.isfinite(number):
                return number
            if kind is int and number.is_integer():
                return value if isinstance(value, int) else int(number)
    elif type(value) is kind:
        return value
    elif kind is str and type(value) in (int, float, bool):
        return str(value)
    raise _Mismatch


def _describe(kind: Any) -> str:
    if kind in _NAMES:
        return _NAMES[kind]
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(map(str, get_args(kind)))
    return "a list in square brackets" if is_list(kind) else "a mapping such as {name: value}"
