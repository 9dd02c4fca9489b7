"""The `key=value` words of a command line, in Hydra's override grammar."""

import re
import shlex
from functools import cache
from typing import Any, get_args

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from ctrbench.config.validation import alternatives, arguments, is_list, parameters
from ctrbench.data.schema import DataSettings
from ctrbench.errors import UserError, require_one_of

_READING = (
    *("format", "separator", "quote", "encoding", "columns", "header", "row_names", "pad_rows"),
    *("missing", "decimal", "time_format", "label", "positive", "negative", "weight", "group"),
)
_KEY = re.compile(r"\+{0,2}([A-Za-z_][^=]*)=(.*)", re.DOTALL)
_SWEEP = re.compile(r"(choice|range|interval|glob|sort|shuffle|tag|int|float)\(.*\)")
_QUOTED = r"""\s*(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")\s*"""


@cache
def parse(word: str) -> Override:
    """Read one word. What the grammar would reject or misread is quoted on the user's behalf."""
    if not (match := _KEY.fullmatch(word)):
        raise UserError(f"cannot read {word!r}; write a setting as key=value, such as model=ffm")
    key, value = match.groups()
    # Hydra's `+` marks a key that the YAML lacks. Here the types say which keys exist.
    head = word[: -len(value) or None] if key.startswith("hydra") else f"{key}="
    kinds = alternatives(_text_settings().get(key))
    if _SWEEP.fullmatch(value):
        spellings = [value]
    elif key in _text_settings():
        spellings = [_quote_items(value, lists=any(map(is_list, kinds)))]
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
        kinds = alternatives(_text_settings().get(key))
        if any(map(is_list, kinds)) or (key.startswith("model.") and "[" not in value):
            fixes.append(f"write {shlex.quote(f'{key}=[{value}]')} for a list")
        if str in kinds:
            fixes.append(f'write "{key}={quote(value)}" for one value with a comma in it')
    raise UserError(f"{word} gives several values; {', or '.join(fixes)}")


def reading_options(words: list[str]) -> dict[str, Any]:
    """The data settings that may differ between a run's training files and a file to score."""
    given = {}
    for word in words:
        refuse_sweep(word, can_sweep=False)
        key = parse(word).key_or_group
        require_one_of([f"data.{name}" for name in _READING], "a setting of the file", key)
        given[key.removeprefix("data.")] = parse(word).value()
    return arguments(given, parameters(DataSettings), "data.")


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


@cache
def _text_settings() -> dict[str, Any]:
    """The settings whose values are the user's own text, in which `+1` is not the number 1."""

    def holds_text(kind: Any) -> bool:
        return kind is str or (is_list(kind) and get_args(kind) == (str,))

    return {"init_from": str, "outputs": str} | {
        f"data.{name}": parameter.annotation
        for name, parameter in parameters(DataSettings).items()
        if any(map(holds_text, alternatives(parameter.annotation)))
    }


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _quote_items(value: str, lists: bool) -> str:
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
    item = rf"({_QUOTED}|null)(?=,|$)|[^,]+"
    return re.sub(item, lambda found: found[1] or quote(found[0]), value)
