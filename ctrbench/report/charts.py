"""The page's charts, as SVG that takes its text colour and font from the page."""

import io
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from ctrbench.arrays import probabilities
from ctrbench.comparison.ranking import Ranking
from ctrbench.comparison.variants import Setting, short_names, written
from ctrbench.errors import UserError
from ctrbench.report import text
from ctrbench.report.sentences import METRIC_NAMES

PALETTE = ("#2a78d6", "#eb6834", "#1baf7a", "#d55e9f", "#d9a000", "#7a5fd0", "#22b0c8", "#a0622d")
_GREY = "#9aa0a8"
_INK = "#010203"  # stands for the page's text colour
_MOST_KEYS, _MOST_TICKS, _MOST_SEEDS, _BINS = 4, 10, 5, 10
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ctrbench",
    "text.parse_math": False,  # a `$` in a name is a dollar
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": _GREY,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": _GREY,
    "grid.alpha": 0.25,
    "xtick.color": _GREY,
    "ytick.major.size": 0,
    **dict.fromkeys(["axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], _INK),
}


@dataclass
class Chart:
    title: str
    caption: str
    svg: str


def colours(ranking: Ranking) -> list[str]:
    """By rank. Settings past the palette are grey, and get no curves."""
    return [*PALETTE, *[_GREY] * len(ranking.settings)][: len(ranking.settings)]


def charts(ranking: Ranking) -> list[Chart]:
    metric = METRIC_NAMES[ranking.metric]
    plans: list[tuple[str, str, Callable[[Axes, Ranking], None]]] = [
        (
            f"Test {metric} by {name}",
            f"A bar is the 95% interval against the {ranking.reference.verdict}: one that crosses "
            "the dashed line is not distinguishable from it. Small dots are seeds.",
            partial(_against_setting, key=key),
        )
        for key, name in list(short_names(ranking.keys).items())[:_MOST_KEYS]
        if ranking.others
    ]
    plans += [
        ("Learning curves", "One line for each seed; a dot marks the weights kept.", _learning),
        (
            "Calibration",
            "Test rows in tenths by score. On the dashed line, scores are true click rates.",
            _calibration,
        ),
        (
            f"{metric} against cost",
            "The dashed line joins the settings that nothing quicker beats. A dot's area grows "
            "with its parameters.",
            _against_cost,
        ),
    ]
    return [Chart(title, caption, _drawn(draw, ranking)) for title, caption, draw in plans]


def _drawn(draw: Callable[[Axes, Ranking], None], ranking: Ranking) -> str:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser brings the fonts
        figure = Figure((5.2, 2.9))
        draw(figure.add_axes((0.15, 0.16, 0.83, 0.81)), ranking)
        buffer = io.StringIO()
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", transparent=True, metadata=unsigned)
    svg = buffer.getvalue().replace(_INK, "currentColor")
    return re.sub(r"(?s)\A.*?(?=<svg)", "", svg)


def _painted(ranking: Ranking) -> list[tuple[Setting, str]]:
    """The best last, so that it lies on top."""
    return list(zip(ranking.settings, colours(ranking), strict=True))[::-1]


def _curved(ranking: Ranking) -> list[tuple[Setting, str]]:
    return _painted(ranking)[-len(PALETTE) :]


def _against_setting(axes: Axes, ranking: Ranking, key: str) -> None:
    measure = f"test_{ranking.metric}"
    painted = _painted(ranking)
    places = np.array(_lay_out(axes, [setting.values.get(key) for setting, _ in painted]))
    means = np.array([setting.mean(measure) for setting, _ in painted], float)
    reference = ranking.reference.mean(measure) or 0
    axes.axhline(reference, color=_GREY, linestyle="--", linewidth=1)
    if len(ranking.keys) == 1 and not isinstance(ranking.reference.values.get(key), str):
        order = places.argsort()
        axes.plot(places[order], means[order], color=_GREY, linewidth=1, alpha=0.6)
    for (setting, colour), place, mean in zip(painted, places, means, strict=True):
        if found := setting.differences.get(ranking.metric):
            bounds = [reference + found.low, reference + found.high]
            axes.plot([place] * 2, bounds, color=colour, linewidth=5, alpha=0.3)
        seeds = np.array([run.measures[measure] for run in setting.runs], float)
        axes.plot([place] * len(seeds), seeds, ".", color=colour, markersize=4)
        axes.plot(place, mean, "o", color=colour, markersize=7)
    axes.set(xlabel=text.printable(key), ylabel=f"test {METRIC_NAMES[ranking.metric]}")


def _lay_out(axes: Axes, values: list[Any]) -> list[float]:
    """Where each value stands on the x axis. Equal values stand side by side."""
    labels = [text.ABSENT if value is None else written(value) for value in values]
    if len(set(labels)) > _MOST_TICKS and all(isinstance(v, int | float) for v in values):
        if min(values) > 0 and max(values) > 30 * min(values):
            _logarithmic(axes, "{:g}".format)
        return values
    ordered = sorted(zip(map(_natural_order, values), labels, strict=True))
    ticks = list(dict.fromkeys(label for _, label in ordered))
    room = 64 // len(ticks) + 1
    shown = [tick if len(tick) <= room else tick[: room - 1] + "…" for tick in ticks]
    axes.set_xticks(range(len(ticks)), map(text.printable, shown))
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    return [
        ticks.index(label) + 0.3 - 0.6 * (labels[:index].count(label) + 0.5) / labels.count(label)
        for index, label in enumerate(labels)
    ]


def _natural_order(value: Any) -> tuple[int, float, str]:
    if isinstance(value, int | float):
        return 0, value, ""
    return 1, len(written(value)) if isinstance(value, list) else 0, written(value)


def _logarithmic(axes: Axes, form: Callable[[float], str]) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: form(value)))


def _learning(axes: Axes, ranking: Ranking) -> None:
    measure = f"valid_{ranking.metric}"
    for setting, colour in _curved(ranking):
        for run in setting.runs[:_MOST_SEEDS]:
            with suppress(UserError, KeyError):  # a damaged history costs its line, not the page
                history = run.folder.history
                epochs, values = ([entry[key] for entry in history] for key in ("epoch", measure))
                axes.plot(epochs, values, color=colour, linewidth=1.2, alpha=0.7)
                kept: Any = run.folder.result["best_epoch"], run.measures[measure]
                axes.plot(*kept, "o", color=colour, markersize=4)
    axes.set(xlabel="epoch", ylabel=f"validation {METRIC_NAMES[ranking.metric]}")


def _calibration(axes: Axes, ranking: Ranking) -> None:
    axes.axline((0, 0), slope=1, color=_GREY, linestyle="--", linewidth=1)
    for setting, colour in _curved(ranking):
        with suppress(UserError):  # the notes name the file
            saved = (
                run.folder.predictions("test", "label", "logit", "weight")
                for run in setting.runs[:_MOST_SEEDS]
            )
            predicted, observed = reliability(sum(map(binned, saved), np.zeros((3, _BINS))))
            axes.plot(predicted, observed, "o-", color=colour, linewidth=1.2, markersize=3)
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
    axes.set(xlabel="predicted click rate", ylabel="observed click rate")


def binned(saved: dict[str, np.ndarray]) -> np.ndarray:
    """The weight, expected clicks and clicks of each tenth of the rows by score."""
    logits, weights = saved["logit"], saved.get("weight", np.ones(len(saved["logit"])))
    bins = np.searchsorted(np.quantile(logits, np.arange(1, _BINS) / _BINS), logits)
    columns = (1, probabilities(logits), saved["label"])
    return np.array([np.bincount(bins, weights * column, _BINS) for column in columns])


def reliability(bins: np.ndarray) -> np.ndarray:
    """The predicted and the observed click rate of the bins that hold rows."""
    filled = bins[:, bins[0] > 0]
    return filled[1:] / filled[0]


def _against_cost(axes: Axes, ranking: Ranking) -> None:
    painted = _painted(ranking)
    seconds, values, sizes = (
        np.array([setting.mean(measure) for setting, _ in painted], float)
        for measure in ("train_s", f"valid_{ranking.metric}", "parameters")
    )
    front: list[int] = []
    for index in seconds.argsort():
        if not front or index > front[-1]:  # a higher index is a better rank
            front.append(index)
    axes.plot(seconds[front], values[front], color=_GREY, linestyle="--", linewidth=1)
    areas = 20 + 70 * sizes / max(sizes.max(), 1)
    axes.scatter(seconds, values, areas, [colour for _, colour in painted], zorder=3)
    if seconds.max() > 30 * seconds.min() > 0:
        _logarithmic(axes, "{:g}".format)
    axes.margins(0.1)
    axes.set(xlabel="training time, seconds", ylabel=f"validation {METRIC_NAMES[ranking.metric]}")
