"""The settings that hold users' own text: paths, column names and labels.

In these `+1` is not the number 1, and `${price}` is a name. Only paths take interpolations.
"""

import re
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from ctrbench.config.schema import PATHS, DataSettings

INTERPOLATION = r"\$\{(?=oc\.\w+:|now:|(?:data|model|optimizer|trainer)\.\w+\}|(?:seed|outputs)\})"


def _shape(annotation: Any) -> type | None:
    """`str` for text, `list` for lists of it, and None for other types."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return _shape(inner[0])
    if origin is list:
        return list if _shape(inner[0]) else None
    return str if annotation is str else None


TEXT_SETTINGS: dict[str, type] = dict.fromkeys(PATHS, str) | {
    f"data.{name}": shape
    for name, field in DataSettings.model_fields.items()
    if (shape := _shape(field.annotation))
}


def escaped(value: Any, key: str = "", in_yaml: bool = False) -> Any:
    """Write `${` so that OmegaConf gives it back as it was. In YAML, `\\${` already is so."""
    if isinstance(value, list):
        return [escaped(item, key) for item in value]
    if not isinstance(value, str):
        return value
    backslashes = r"(?<!\\)((?:\\\\)*)" if in_yaml else r"(\\*)"
    if key in PATHS:
        value = value.replace("${hydra:runtime.cwd}", ".")  # a run never leaves its folder
        backslashes += f"(?!{INTERPOLATION})"
    return re.sub(backslashes + r"\$\{", r"\1\1\\${", value)
