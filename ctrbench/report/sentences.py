"""What a comparison says, whether on a terminal, in Markdown or on a page."""

from dataclasses import dataclass

from ctrbench.comparison.discovery import MEASURES, Run
from ctrbench.comparison.ranking import Ranking
from ctrbench.comparison.variants import Setting, short_names, written
from ctrbench.report import text

METRIC_NAMES = {"auc": "AUC", "logloss": "logloss"}
SEPARATE = "Runs on different data or different test rows are ranked apart."
_MOST_NAMED = 3


@dataclass
class Column:
    title: str
    cells: list[str]
    left: bool = False


def heading(ranking: Ranking) -> str:
    runs = sum(len(setting.runs) for setting in ranking.settings)
    counts = {"setting": len(ranking.settings), "run": runs, "test row": ranking.test_rows}
    return f"{ranking.data}: " + ", ".join(text.plural(n, noun) for noun, n in counts.items())


def conclusion(ranking: Ranking) -> list[str]:
    """The answer, as a headline and the sentences that support it."""
    reference = ranking.reference
    if not ranking.others:
        return [f"{reference.label} is the only setting run on these rows."]
    sentences = [f"{ranking.settings[0].label} is best on validation."]
    alike = _judged(ranking, "not distinguishable")
    findings = [
        f"{_named(found)} {'is' if len(found) == 1 else 'are'} {verdict}"
        for verdict in ("better", "worse", "not distinguishable")
        if (found := _judged(ranking, verdict))
    ]
    if findings:
        link = "from" if alike else "than"
        against = "it" if reference.verdict == "best" else f"the baseline, {reference.label}"
        doubt = "" if all(map(ranking.knows_seed_noise, ranking.others)) else "*"
        sentences.append(f"On the test rows, {'; '.join(findings)} {link} {against}.{doubt}")
    if alike and reference.verdict == "best":
        quickest = min(alike, key=lambda setting: setting.mean("train_s") or 0)
        time, best_time = (setting.mean("train_s") or 0 for setting in (quickest, reference))
        if time < 0.8 * best_time:
            sentences.append(
                f"The quickest of those, {quickest.label}, trains in {time / best_time:.0%} "
                "of the time."
            )
    return sentences


def _judged(ranking: Ranking, verdict: str) -> list[Setting]:
    return [setting for setting in ranking.settings if setting.verdict == verdict]


def _named(settings: list[Setting]) -> str:
    labels = sorted(setting.label for setting in settings)
    if len(labels) > _MOST_NAMED or len("".join(labels)) > 100:
        return text.plural(len(labels), "setting")
    return text.listed(labels)


def notes(ranking: Ranking) -> list[str]:
    seeds = [len(setting.runs) for setting in ranking.settings]
    found = []
    if min(seeds) == 1 and ranking.others:
        found.append(
            "* With one seed, seed noise is unknown: the verdict holds for these trained models, "
            "and another seed may change it. Add seed=1,2,3 to a sweep."
        )
    elif min(seeds) == 1:
        found.append("With one seed, seed noise is unknown.")
    method = ["± is the standard deviation over seeds."] if max(seeds) > 1 else []
    if ranking.others:
        parts = [f"are paired on the test rows{', taken group by group' * ranking.by_group}"]
        parts += ["include seed noise"] * (max(seeds) > 1)
        parts += [f"allow for {ranking.comparisons:,} comparisons"] * (ranking.comparisons > 1)
        method.append(f"Intervals {text.listed(parts)}.")
    found += [" ".join(method)] * bool(method)
    if ranking.following_keys:
        found.append(
            f"Changing along with the settings shown: {', '.join(ranking.following_keys)}."
        )
    if reruns := sum(len(setting.reruns) for setting in ranking.settings):
        found.append(
            f"{text.plural(reruns, 'earlier run')} of the same seed and settings left out: "
            "a rerun is not a new sample."
        )
    return found + ranking.problems


def rank_column(ranking: Ranking) -> Column:
    return Column("rank", [str(place + 1) for place in range(len(ranking.settings))])


def setting_columns(ranking: Ranking) -> list[Column]:
    def cell(setting: Setting, key: str) -> str:
        return written(setting.values[key]) if key in setting.values else text.ABSENT

    return [
        Column(name, [cell(setting, key) for setting in ranking.settings], left=True)
        for key, name in short_names(ranking.keys).items()
    ]


def seeds_column(ranking: Ranking) -> Column:
    return Column("seeds", [str(len(setting.runs)) for setting in ranking.settings])


def measure_columns(ranking: Ranking) -> list[Column]:
    def cell(setting: Setting, measure: str) -> str:
        mean, spread = text.decimal(setting.mean(measure)), setting.spread(measure)
        return mean if spread is None else f"{mean} ±{text.decimal(spread).removeprefix('0')}"

    settings = ranking.settings
    columns = []
    for measure in MEASURES:
        split, metric = measure.split("_")
        cells = [cell(setting, measure) for setting in settings]
        columns.append(Column(f"{split} {METRIC_NAMES[metric]}", cells, left=True))
    return [
        *columns,
        Column("params", [text.count(setting.mean("parameters") or 0) for setting in settings]),
        Column("time", [text.duration(setting.mean("train_s") or 0) for setting in settings]),
    ]


def verdict_columns(ranking: Ranking) -> list[Column]:
    if not ranking.others:
        return []
    found = [setting.differences.get(ranking.metric) for setting in ranking.settings]
    # A bound that decides a verdict should not read as zero.
    close = any(d and 0 < min(abs(d.low), abs(d.high)) < 5e-5 for d in found)
    form = "+.5f" if close else "+.4f"
    verdicts = [
        setting.verdict + "*" * (bool(d) and not ranking.knows_seed_noise(setting))
        for setting, d in zip(ranking.settings, found, strict=True)
    ]
    title = f"test {METRIC_NAMES[ranking.metric]} vs {ranking.reference.verdict}"
    return [
        Column(title, [f"{d.value:{form}}" if d else "" for d in found]),
        Column("95% interval", [f"[{d.low:{form}}, {d.high:{form}}]" if d else "" for d in found]),
        Column("verdict", verdicts, left=True),
    ]


def typed(run: Run) -> str:
    """The settings that the user gave a run, as on its command line."""
    return " ".join(f"{key}={written(value)}" for key, value in run.overrides.items())


def unranked_columns(runs: list[Run]) -> list[Column]:
    return [
        Column("status", [run.status for run in runs], left=True),
        Column("folder", [str(run.folder.path) for run in runs], left=True),
        Column("settings", [typed(run) for run in runs], left=True),
        Column("cause", [run.error or "" for run in runs], left=True),
    ]
