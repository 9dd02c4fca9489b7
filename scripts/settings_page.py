"""Rewrite the tables in docs/settings.md from the typed settings and the packaged configs."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ctrbench.comparison.variants import written
from ctrbench.config import PACKAGED
from ctrbench.config.compose import Configs
from ctrbench.config.schema import Settings
from ctrbench.data.settings import follow_size
from ctrbench.training import defaults

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
_BAR = r"\|"

# Several models share these arguments, so no one constructor is the place to describe them.
MODEL_SETTINGS = {
    "embed_dim": "The length of a feature's vector; in FFM, of each of its vectors",
    "H_size_list": "The number of maps in each CIN layer",
    "cin_depth": "Replaces `H_size_list` with this many layers, as wide as its first",
    "cin_width": "Replaces `H_size_list` with as many layers of this width",
    "cin_activation": "Applied to each CIN layer's maps: `identity`, `relu`, `tanh` or `sigmoid`",
    "cin_split_half": "Half of a CIN layer's maps go to the output, and half to the next layer",
    "cin_bias": "Whether CIN layers have biases",
    "use_lr": "Whether xDeepFM has its linear term",
    "use_dnn": "Whether xDeepFM has its DNN",
    "hidden_dim_list": "The widths of the DNN's hidden layers",
    "dropout": "The share of the DNN's units dropped in training",
    "batch_norm": "Batch normalisation in the DNN's hidden layers",
    "cross_depth": "The number of cross layers",
    "second_dim_list": "The widths of FinalMLP's second DNN",
    "heads": "The parts of FinalMLP's bilinear form; a divisor of both DNNs' last widths",
    "gate_dim": "The hidden width of FinalMLP's gates",
    "init_std": "The standard deviation of the first embeddings",
}
# Model, training rows: Criteo's 39 fields, at the size of the synthetic sample and of the real log.
EXAMPLES = [(model, rows) for model in ("xdeepfm", "ffm") for rows in (80_000, 36_700_000)]


def page() -> str:
    """The page, with what lies between each `<!-- NAME -->` and `<!-- end -->` made anew."""
    tables = {name: _section(name) for name in ("data", "optimizer", "trainer")}
    tables |= {"run": _run(), "model": _model(), "resolved": _resolved()}
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n{tables[found[1]]}\n<!-- end -->",
        PAGE.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


def _run() -> str:
    lines = re.findall(r"^(\w+): (\S+)  # (.+)", (PACKAGED / "config.yaml").read_text(), re.M)
    return _settings((key, f"`{value}`", meaning) for key, value, meaning in lines)


def _section(name: str) -> str:
    """A setting's meaning is the comment above it in its dataclass."""
    section = getattr(Settings(), name)
    found = re.findall(r"((?:^    # .*\n)+)    (\w+):", inspect.getsource(type(section)), re.M)
    meanings = {key: " ".join(re.findall(r"# (.*)", lines)) for lines, key in found}
    return _settings(
        (f"{name}.{key}", _code(value), meanings[key].removesuffix("."))
        for key, value in asdict(section).items()
    )


def _model() -> str:
    configs = Configs(own=None)
    models: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in configs.options("model"):
        words = [f"model={name}"]
        settings = configs.tree(words)["model"] | configs.job(words).settings.model
        for key, value in settings.items():
            if key not in ("name", "_target_"):
                models[key][_code(value)].append(name)
    if lacking := models.keys() - MODEL_SETTINGS.keys():
        raise KeyError(f"describe {lacking} in MODEL_SETTINGS in {__file__}")
    return _settings(
        (
            f"model.{key}",
            "; ".join(f"{value} ({', '.join(names)})" for value, names in models[key].items()),
            meaning,
        )
        for key, meaning in MODEL_SETTINGS.items()
        if key in models
    )


def _resolved() -> str:
    given, rows = Settings(), defaultdict(list)
    for model, size in EXAMPLES:
        optimizer, trainer = defaults.resolve(model, size, 39, given.optimizer, given.trainer)
        filled = {"data": follow_size(given.data, size), "optimizer": optimizer, "trainer": trainer}
        for name, section in filled.items():
            for key, value in asdict(section).items():
                if value != getattr(getattr(given, name), key):
                    rows[f"`{name}.{key}`"].append(_code(value))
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
