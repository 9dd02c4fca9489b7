"""The page's charts, as SVG that takes its text colour and font from the page."""

import io
import warnings
from collections.abc import Callable, Collection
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
from ctrbench.comparison.labels import short_names
from ctrbench.comparison.ranking import Ranking
from ctrbench.comparison.variants import Variant, written
from ctrbench.errors import UserError
from ctrbench.report import text
from ctrbench.report.text import METRIC_NAMES

PALETTE = ("#2a78d6", "#eb6834", "#1baf7a", "#d55e9f", "#d9a000", "#7a5fd0", "#22b0c8", "#a0622d")
_GREY = "#9aa0a8"
_INK = "#010203"  # stands for the page's text colour
_MOST_KEYS = 4  # settings that get a chart
_MOST_TICKS = 10  # with more values than this, numbers get a continuous axis
_MOST_SEEDS = 5  # of a variant, in its curves
_BINS = 10
_AXIS_LETTERS = 64  # about as many fit along the x axis
_BAND = 0.6  # of the distance between two ticks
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
    """By rank. Variants past the palette are grey."""
    ranks = range(len(ranking.variants))
    return [PALETTE[rank] if rank < len(PALETTE) else _GREY for rank in ranks]


def charts(ranking: Ranking) -> list[Chart]:
    metric = METRIC_NAMES[ranking.metric]
    plans: list[tuple[str, str, Callable[[Axes, Ranking], None]]] = [
        (
            f"Test {metric} by {name}",
            f"A bar is the 95% interval against the {ranking.reference.verdict}: one that crosses "
            "the dashed line is not distinguishable from it. Small dots are seeds.",
            partial(_metric_by_setting, key=key),
        )
        for key, name in list(short_names(ranking.label_keys).items())[:_MOST_KEYS]
        if ranking.others
    ]
    plans += [
        (
            "Learning curves",
            "One line for each seed; a dot marks the weights kept.",
            _learning_curves,
        ),
        (
            "Calibration",
            "Test rows in tenths by score. On the dashed line, scores are true click rates.",
            _calibration,
        ),
        (
            f"{metric} against cost",
            "The dashed line joins the settings that nothing quicker beats. A dot's area grows "
            "with its parameters.",
            _metric_by_cost,
        ),
    ]
    return [Chart(title, caption, _svg(draw, ranking)) for title, caption, draw in plans]


def _svg(draw: Callable[[Axes, Ranking], None], ranking: Ranking) -> str:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser brings the fonts
        figure = Figure((5.2, 2.9))
        draw(figure.add_axes((0.15, 0.16, 0.83, 0.81)), ranking)
        buffer = io.StringIO()
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", transparent=True, metadata=no_metadata)
    svg = buffer.getvalue().replace(_INK, "currentColor")
    return svg[svg.index("<svg") :]  # without the XML prologue, since it stands inside a page


def _in_drawing_order(ranking: Ranking, limit: int | None = None) -> list[tuple[Variant, str]]:
    """The best `limit` variants with their colours. The best comes last, so that it lies on top."""
    return list(zip(ranking.variants, colours(ranking), strict=True))[:limit][::-1]


def _metric_by_setting(axes: Axes, ranking: Ranking, key: str) -> None:
    measure = f"test_{ranking.metric}"
    coloured = _in_drawing_order(ranking)
    places = np.array(_x_positions(axes, [variant.values.get(key) for variant, _ in coloured]))
    means = np.array([variant.mean(measure) for variant, _ in coloured], float)
    reference = ranking.reference.mean(measure) or 0
    axes.axhline(reference, color=_GREY, linestyle="--", linewidth=1)
    if len(ranking.label_keys) == 1 and not isinstance(ranking.reference.values.get(key), str):
        order = places.argsort()
        axes.plot(places[order], means[order], color=_GREY, linewidth=1, alpha=0.6)
    for (variant, colour), place, mean in zip(coloured, places, means, strict=True):
        if found := variant.differences.get(ranking.metric):
            bounds = [reference + found.low, reference + found.high]
            axes.plot([place] * 2, bounds, color=colour, linewidth=5, alpha=0.3)
        seeds = np.array([run.measures[measure] for run in variant.runs], float)
        axes.plot([place] * len(seeds), seeds, ".", color=colour, markersize=4)
        axes.plot(place, mean, "o", color=colour, markersize=7)
    axes.set(xlabel=text.printable(key), ylabel=f"test {METRIC_NAMES[ranking.metric]}")


def _x_positions(axes: Axes, values: list[Any]) -> list[float]:
    """Set up the x axis for a setting's values, and say where each of them stands."""
    labels = [text.ABSENT if value is None else written(value) for value in values]
    if len(set(labels)) > _MOST_TICKS and all(isinstance(v, int | float) for v in values):
        _use_log_scale_if_wide(axes, values)
        return values
    ordered = sorted(zip(map(_natural_order, values), labels, strict=True))
    ticks = list(dict.fromkeys(label for _, label in ordered))
    room = _AXIS_LETTERS // len(ticks) + 1
    shown = [tick if len(tick) <= room else tick[: room - 1] + "…" for tick in ticks]
    axes.set_xticks(range(len(ticks)), map(text.printable, shown))
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    positions = []
    for index, label in enumerate(labels):
        # Equal values stand side by side, in a band around their tick.
        share = (labels[:index].count(label) + 0.5) / labels.count(label)
        positions.append(ticks.index(label) + _BAND / 2 - _BAND * share)
    return positions


def _natural_order(value: Any) -> tuple[int, float, str]:
    """Numbers by size, then text alphabetically, then lists from short to long."""
    if isinstance(value, int | float):
        return 0, value, ""
    return 1, len(written(value)) if isinstance(value, list) else 0, written(value)


def _use_log_scale_if_wide(axes: Axes, values: Collection[float]) -> None:
    if min(values) > 0 and max(values) > 30 * min(values):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def _learning_curves(axes: Axes, ranking: Ranking) -> None:
    measure = f"valid_{ranking.metric}"
    for variant, colour in _in_drawing_order(ranking, limit=len(PALETTE)):
        for run in variant.runs[:_MOST_SEEDS]:
            with suppress(UserError, KeyError):  # a damaged history costs its line, not the page
                history = run.folder.history
                epochs, values = ([entry[key] for entry in history] for key in ("epoch", measure))
                axes.plot(epochs, values, color=colour, linewidth=1.2, alpha=0.7)
                kept: Any = run.folder.result["best_epoch"], run.measures[measure]
                axes.plot(*kept, "o", color=colour, markersize=4)
    axes.set(xlabel="epoch", ylabel=f"validation {METRIC_NAMES[ranking.metric]}")


def _calibration(axes: Axes, ranking: Ranking) -> None:
    axes.axline((0, 0), slope=1, color=_GREY, linestyle="--", linewidth=1)
    for variant, colour in _in_drawing_order(ranking, limit=len(PALETTE)):
        with suppress(UserError):  # the notes name the file
            saved = (
                run.folder.predictions("test", "label", "logit", "weight")
                for run in variant.runs[:_MOST_SEEDS]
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


def _metric_by_cost(axes: Axes, ranking: Ranking) -> None:
    coloured = _in_drawing_order(ranking)
    seconds, values, sizes = (
        np.array([variant.mean(measure) for variant, _ in coloured], float)
        for measure in ("train_s", f"valid_{ranking.metric}", "parameters")
    )
    front: list[int] = []  # the variants that nothing quicker beats
    for index in seconds.argsort():
        if not front or index > front[-1]:  # a higher index is a better rank
            front.append(index)
    axes.plot(seconds[front], values[front], color=_GREY, linestyle="--", linewidth=1)
    areas = 20 + 70 * sizes / max(sizes.max(), 1)
    axes.scatter(seconds, values, areas, [colour for _, colour in coloured], zorder=3)
    _use_log_scale_if_wide(axes, seconds)
    axes.margins(0.1)
    axes.set(xlabel="training time, seconds", ylabel=f"validation {METRIC_NAMES[ranking.metric]}")
