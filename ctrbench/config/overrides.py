"""The `key=value` words of a command line, in Hydra's override grammar."""

import re
import shlex
from functools import cache
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from ctrbench.config.schema import PATHS, Reading
from ctrbench.config.text import INTERPOLATION, TEXT_SETTINGS
from ctrbench.errors import UserError, require_one_of

_KEY = re.compile(r"\+{0,2}([A-Za-z_][^=]*)=(.*)", re.DOTALL)
_SWEEP = re.compile(r"(choice|range|interval|glob|sort|shuffle|tag|int|float)\(.*\)")
_QUOTED = r"""\s*(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")\s*"""


@cache
def parse(word: str) -> Override:
    """Read one word. What the grammar would reject or misread is quoted on the user's behalf."""
    if re.fullmatch(r"~[\w./]+(=.*)?", word):
        return _parser().parse_override(word.partition("=")[0])
    if not (match := _KEY.fullmatch(word)):
        raise UserError(f"cannot read {word!r}; write a setting as key=value, such as model=ffm")
    key, value = match.groups()
    # Hydra's `+` marks a key that the YAML lacks. Here the schema says which keys exist.
    head = word[: -len(value) or None] if key.startswith("hydra") else f"{key}="
    if _SWEEP.fullmatch(value):
        spellings = [value]
    elif key in TEXT_SETTINGS:
        spellings = [_quote_items(value, TEXT_SETTINGS[key] is list, is_path=key in PATHS)]
    else:
        spellings = [value, _quote_items(value, lists=value.startswith("["))]
    for spelling in spellings:
        try:
            return _parser().parse_override(head + spelling)
        except HydraException as error:
            cause = str(error).splitlines()[0]
    raise UserError(f"cannot read {word!r}: {cause}")


def choices(override: Override) -> list[str]:
    """One word for each value of a swept setting, or the word itself."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise UserError(
            f"{override.input_line} has no list of values; add hydra/sweeper=tune to search it"
        )
    return [f"{override.key_or_group}={value}" for value in override.sweep_string_iterator()]


def refuse_sweep(word: str, can_sweep: bool = True) -> None:
    """Outside a sweep a comma is ambiguous: show how to write each thing that it may mean."""
    if not (override := parse(word)).is_sweep_override():
        return
    key, value = override.key_or_group, word.partition("=")[2]
    fixes = ["add -m to run each" if can_sweep else "give one"]
    if not _SWEEP.fullmatch(value):
        shape = TEXT_SETTINGS.get(key)
        is_list = shape is list or key == "data.time_parts"
        if is_list or (key.startswith("model.") and "[" not in value):
            fixes.append(f"write {shlex.quote(f'{key}=[{value}]')} for a list")
        if shape is str:
            fixes.append(f'write "{key}={quote(value)}" for one value with a comma in it')
    raise UserError(f"{word} gives several values; {', or '.join(fixes)}")


def reading_options(words: list[str]) -> dict[str, Any]:
    """The data settings that may differ between a run's training files and a file to score."""
    given = {}
    for word in words:
        refuse_sweep(word, can_sweep=False)
        key = parse(word).key_or_group
        require_one_of([f"data.{name}" for name in Reading.model_fields], "a file's setting", key)
        given[key.removeprefix("data.")] = parse(word).value()
    return given


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _quote_items(value: str, lists: bool, is_path: bool = False) -> str:
    """Quote each item between the commas, and between the brackets where they make a list."""
    if value == "null":
        return value
    if lists and value.startswith("["):
        item = rf"({_QUOTED})(?=[,\]])|[^,\[\]]+"
        return re.sub(item, lambda found: found[1] or quote(found[0].strip()), value)
    if re.fullmatch(_QUOTED, value):
        return value
    if "" in value.split(","):  # no sweep has an empty value, so this is a separator
        return quote(value)
    whole = rf"{INTERPOLATION}[^}}]*|" if is_path else ""  # as in ${oc.env:NAME,default}
    item = rf"({_QUOTED}|null)(?=,|$)|(?:{whole}[^,])+"
    return re.sub(item, lambda found: found[1] or quote(found[0]), value)
