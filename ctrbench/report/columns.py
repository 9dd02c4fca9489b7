"""The columns of a comparison's tables, whether on a terminal, in Markdown or on a page."""

from dataclasses import dataclass

from ctrbench.comparison.discovery import MEASURES, Run
from ctrbench.comparison.labels import run_label, short_names
from ctrbench.comparison.ranking import Ranking
from ctrbench.comparison.variants import Variant, written
from ctrbench.report import text


@dataclass
class Column:
    title: str
    cells: list[str]
    left: bool = False  # whether it is flush left


def rank(ranking: Ranking) -> Column:
    return Column("rank", [str(place + 1) for place in range(len(ranking.variants))])


def settings(ranking: Ranking) -> list[Column]:
    def cell(variant: Variant, key: str) -> str:
        return written(variant.values[key]) if key in variant.values else text.ABSENT

    return [
        Column(name, [cell(variant, key) for variant in ranking.variants], left=True)
        for key, name in short_names(ranking.label_keys).items()
    ]


def seeds(ranking: Ranking) -> Column:
    return Column("seeds", [str(len(variant.runs)) for variant in ranking.variants])


def measures(ranking: Ranking) -> list[Column]:
    def cell(variant: Variant, measure: str) -> str:
        mean, spread = text.decimal(variant.mean(measure)), variant.spread(measure)
        return mean if spread is None else f"{mean} ±{text.decimal(spread).removeprefix('0')}"

    variants = ranking.variants
    columns = []
    for measure in MEASURES:
        split, metric = measure.split("_")
        cells = [cell(variant, measure) for variant in variants]
        columns.append(Column(f"{split} {text.METRIC_NAMES[metric]}", cells, left=True))
    return [
        *columns,
        Column("params", [text.count(variant.mean("parameters") or 0) for variant in variants]),
        Column("time", [text.duration(variant.mean("train_s") or 0) for variant in variants]),
    ]


def verdicts(ranking: Ranking) -> list[Column]:
    """The difference, its interval and the verdict; nothing where there is only one variant."""

    def verdict(variant: Variant) -> str:
        has_footnote = variant.differences and not ranking.knows_seed_noise(variant)
        return f"{variant.verdict}*" if has_footnote else variant.verdict

    if not ranking.others:
        return []
    found = [variant.differences.get(ranking.metric) for variant in ranking.variants]
    # A bound that decides a verdict should not read as zero.
    rounds_to_zero = any(d and 0 < min(abs(d.low), abs(d.high)) < 5e-5 for d in found)
    form = "+.5f" if rounds_to_zero else "+.4f"
    title = f"test {text.METRIC_NAMES[ranking.metric]} vs {ranking.reference.verdict}"
    return [
        Column(title, [f"{d.value:{form}}" if d else "" for d in found]),
        Column("95% interval", [f"[{d.low:{form}}, {d.high:{form}}]" if d else "" for d in found]),
        Column("verdict", [verdict(variant) for variant in ranking.variants], left=True),
    ]


def unranked(runs: list[Run]) -> list[Column]:
    return [
        Column("status", [run.status for run in runs], left=True),
        Column("folder", [str(run.folder.path) for run in runs], left=True),
        Column("settings", [run_label(run) for run in runs], left=True),
        Column("cause", [run.error or "" for run in runs], left=True),
    ]
