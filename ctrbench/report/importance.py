"""Field importance as a table and as a plot."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctrbench.errors import require_one_of
from ctrbench.files import atomic
from ctrbench.report import text

if TYPE_CHECKING:
    from ctrbench.inference.importance import Importance

_BARS = 40


def table(found: "Importance") -> str:
    def with_spread(row: dict[str, Any], key: str) -> str:
        return text.ABSENT if row[key] is None else f"{row[key]:+.5f} ± {row[f'{key}_std']:.5f}"

    fields = [
        [row["field"], with_spread(row, "logloss_increase"), with_spread(row, "auc_drop")]
        for row in found.fields
    ]
    lines = [
        f"Mean ± standard deviation over {found.repeats} shuffles of {found.rows:,} rows",
        "",
        *text.aligned([["field", "logloss increase", "AUC drop"], *fields], left={0}),
    ]
    if found.pairs:
        pairs = [[_pair_name(pair), text.decimal(pair["strength"])] for pair in found.pairs]
        lines += [
            "",
            "Strongest field pairs: standard deviation of their interaction in the logit",
            "",
        ]
        lines += text.aligned([["pair", "strength"], *pairs], left={0})
    return "\n".join(lines)


def check_plot_name(path: Path) -> None:
    require_one_of(
        (".png", ".svg", ".pdf"), "the ending of --plot", path.suffix.lower() or "absent"
    )


def plot(found: "Importance", path: Path) -> None:
    from matplotlib.figure import Figure

    fields, panels = found.fields[:_BARS], 1 + bool(found.pairs)
    height = 1.2 + 0.22 * max(len(fields), len(found.pairs))
    figure = Figure((6 * panels, height), dpi=120, layout="constrained")
    left, *right = figure.subplots(1, panels, squeeze=False)[0]
    means, spreads = (
        [row[key] for row in fields] for key in ("logloss_increase", "logloss_increase_std")
    )
    _bars(left, [row["field"] for row in fields], means, spreads)
    left.set(title="Fields", xlabel="logloss increase when shuffled (± standard deviation)")
    for axes in right:
        _bars(axes, list(map(_pair_name, found.pairs)), [pair["strength"] for pair in found.pairs])
        axes.set(title="Field pairs", xlabel="standard deviation of the interaction in the logit")
    with atomic(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the table has the names that the font lacks
        figure.savefig(draft)


def _bars(
    axes: Any, names: list[str], sizes: list[float], spreads: list[float] | None = None
) -> None:
    axes.barh(range(len(names)), sizes, xerr=spreads, color="#4477aa")
    labels = [text.printable(name[:40]) for name in names]
    axes.set_yticks(range(len(names)), labels, parse_math=False)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)


def _pair_name(pair: dict[str, Any]) -> str:
    return " × ".join(pair["fields"])
