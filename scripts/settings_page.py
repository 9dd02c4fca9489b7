"""Rewrite the tables in docs/settings.md from the typed settings and the packaged configs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from ctrbench.comparison.labels import written
from ctrbench.config.compose import Configs
from ctrbench.config.model import model_class, parameters
from ctrbench.config.schema import SECTIONS, Settings
from ctrbench.data import settings as data_settings
from ctrbench.training import defaults
from ctrbench.training.probe import probe

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
_BAR = r"\|"
# Model, training rows: Criteo's 39 fields, at the size of the synthetic sample and of the real log.
EXAMPLES = [(model, rows) for model in ("xdeepfm", "ffm") for rows in (80_000, 36_700_000)]
FIELDS = {str(field): {"kind": "categorical", "vocab_size": 2} for field in range(39)}


def page() -> str:
    """The page, with what lies between each `<!-- NAME -->` and `<!-- end -->` made anew."""
    tables = {name: _section(section) for name, section in SECTIONS.items()}
    tables |= {"run": _section(Settings), "model": _model(), "resolved": _resolved()}
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n{tables[found[1]]}\n<!-- end -->",
        PAGE.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


def _section(section: type) -> str:
    return _settings(
        (section.prefix + key, _code(field.default), field.description + _choices(field.annotation))
        for key, field in section.model_fields.items()
        if field.description
    )


def _choices(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return f" ({', '.join(map(_code, get_args(annotation)))})"
    return "".join(map(_choices, get_args(annotation)[:1]))


def _model() -> str:
    """A setting's meaning is in its annotation in the constructor."""
    configs, meanings = Configs(own=None), {}
    models: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in sorted(configs.options("model"), key=lambda name: name != "xdeepfm"):
        settings = configs.job([f"model={name}"]).settings.model
        cls = model_class(settings)
        for key, parameter in parameters(cls).items():
            (meanings[key],) = parameter.annotation.__metadata__
            models[key][_code(settings[key])].append(name)
            for short, size in zip(getattr(cls, "shorthands", {}).get(key, ()), ("depth", "width")):  # noqa: B905
                meanings[short] = f"Sets the {size} of `{key}`, with all its layers equally wide"
                models[short][_code(None)].append(name)
    return _settings(
        (
            f"model.{key}",
            "; ".join(f"{value} ({', '.join(names)})" for value, names in models[key].items()),
            meaning,
        )
        for key, meaning in meanings.items()
    )


def _resolved() -> str:
    given, rows = Settings(), defaultdict(list)
    for name, size in EXAMPLES:
        model = probe(Configs(own=None).job([f"model={name}"]).settings.model, FIELDS, False)
        filled = defaults.resolve(model, size, given.optimizer, given.trainer)
        sections = data_settings.resolve(given.data, size), *filled
        for part, section in zip(SECTIONS, sections, strict=True):
            for key, value in section:
                if value != getattr(getattr(given, part), key) and key != "threads":
                    rows[f"`{part}.{key}`"].append(_code(value))
    head = ["Setting", *(f"{model}, {size:,} rows" for model, size in EXAMPLES)]
    return _table(head, ([key, *values] for key, values in rows.items()))


def _settings(rows: Iterable[tuple[str, str, str]]) -> str:
    cells = ([f"`{key}`", default, text[0].upper() + text[1:]] for key, default, text in rows)
    return _table(["Setting", "Default", "Meaning"], cells)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', _BAR) for c in line)} |" for line in lines)


def _code(value: Any) -> str:
    return f"`{value:.3g}`" if isinstance(value, float) else f"`{written(value)}`"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
