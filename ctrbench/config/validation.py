"""Checking settings with pydantic, and turning what it finds into one message with the fix."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    field_validator,
)
from pydantic_core import ErrorDetails, PydanticKnownError

from ctrbench.errors import BadSetting, UnknownSetting, UserError

_RULES = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
# What to use instead, by the start of pydantic's name for the error.
_FIXES = {
    "int_": "a whole number",
    "float_|finite_": "a finite number",
    "bool_": "true or false",
    "string_": "text",
    "list_|tuple_|sequence_|iterable_|is_instance_": "a list in square brackets",
    "dict_|model_|dataclass_": "a mapping such as {{name: value}}",
    "literal_|enum": "one of {expected}",
    "greater_than_equal": "{ge:g} or more",
    "greater_than": "a number above {gt:g}",
    "less_than_equal": "{le:,.0f} or less",
    "less_than": "a number below {lt:g}",
    "too_short": "a list of {min_length} or more",
}


def setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Section(BaseModel):
    """Settings that are checked when they are made, and cannot be changed afterwards."""

    model_config = ConfigDict(**_RULES, extra="forbid", frozen=True, defer_build=True)
    prefix: ClassVar[str] = ""  # of its keys on the command line

    def __init__(self, /, **values: Any) -> None:
        require_known(values, type(self).model_fields, self.prefix)
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise _refusal(error, self.prefix) from None

    def replace(self, **changes: Any) -> Self:
        return type(self)(**dict(self) | changes)

    @classmethod
    def filled(cls, given: "Section", **defaults: Any) -> Self:
        """`given` as this type, with `defaults` for the values that it leaves as None."""
        unset = {key: value for key, value in defaults.items() if getattr(given, key) is None}
        return cls(**dict(given) | unset)

    def plain(self) -> dict[str, Any]:
        """As YAML and JSON can hold them."""
        return self.model_dump(mode="json")

    @field_validator("*", mode="wrap")
    @classmethod
    def _checked(cls, value: Any, check: Any) -> Any:
        checked = check(value)
        if _was_switch(value, checked):
            raise PydanticKnownError("int_type" if type(checked) is int else "float_type")
        return checked


def typed(value: Any, annotation: Any, key: str) -> Any:
    """One value as its annotation asks, or a refusal that names the setting `key`."""
    try:
        checked = TypeAdapter(dict[str, annotation], config=_RULES).validate_python({key: value})
    except PydanticUserError:  # not a type that YAML can spell, so its owner checks it
        return value
    except ValidationError as error:
        raise _refusal(error, "") from None
    if _was_switch(value, checked[key]):
        raise BadSetting(key, value, "a whole number" if type(checked[key]) is int else "a number")
    return checked[key]


def require_known(keys: Iterable[Any], known: Iterable[str], prefix: str, owner: str = "") -> None:
    known = list(known)
    for key in keys:
        if key not in known:
            hint = suggestion(str(key), known, prefix) if known else "it has none"
            raise UnknownSetting(f"{prefix}{key}", hint, owner)


def suggestion(word: str, known: Iterable[str], prefix: str = "") -> str:
    """What to offer in place of `word`: the nearest known one, or else all of them."""
    by_lower = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7):
        return f"did you mean {prefix}{by_lower[close[0]]}?"
    return "use one of " + ", ".join(by_lower.values())


def _was_switch(given: Any, checked: Any) -> bool:
    """pydantic would take `true` for the number 1."""
    return isinstance(given, bool) and type(checked) in (int, float)


def _refusal(error: ValidationError, prefix: str) -> UserError:
    """The first wrong setting. One that may have several types has an error for each."""
    first, *others = error.errors()
    if isinstance(cause := first.get("ctx", {}).get("error"), UserError):
        return cause
    name, *inside = first["loc"]
    key = prefix + str(name) + "".join(f"[{at}]" for at in inside if isinstance(at, int))
    alike = [each for each in others if each["loc"][0] == name and each["input"] == first["input"]]
    value = "null" if first["input"] is None else repr(first["input"])
    return BadSetting(key, value, " or ".join(dict.fromkeys(map(_fix, [first, *alike]))))


def _fix(error: ErrorDetails) -> str:
    details = error.get("ctx", {})
    if "error" in details and error["type"] == "value_error":
        return str(details["error"])
    if "expected" in details:
        details["expected"] = details["expected"].replace("'", "").replace(" or ", ", ")
    fixes = (fix for start, fix in _FIXES.items() if re.match(start, error["type"]))
    return next(fixes, f"another value ({error['msg']})").format_map(details)
