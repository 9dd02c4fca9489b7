"""Settings put in order by their validation rows, and judged on their test rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ctrbench.comparison.discovery import Run
from ctrbench.comparison.statistics import METRICS, Difference, Family, Sample, difference
from ctrbench.comparison.variants import Setting, pool, short_names, telling_keys, written
from ctrbench.errors import UserError

_GAIN = {"auc": 1, "logloss": -1}  # the sign of an improvement


@dataclass
class Ranking:
    """The settings that were run on one data set with the same test rows."""

    data: str
    test_rows: int
    metric: str
    settings: list[Setting]  # the best on validation first
    keys: list[str]  # that name the settings
    following_keys: list[str]  # that change along with those
    reference: Setting
    comparisons: int = 0
    by_group: bool = False  # whether the intervals take groups, not rows, as independent
    problems: list[str] = field(default_factory=list)

    @property
    def others(self) -> list[Setting]:
        return [setting for setting in self.settings if setting is not self.reference]

    def knows_seed_noise(self, setting: Setting) -> bool:
        return min(len(setting.runs), len(self.reference.runs)) > 1


def rank(
    runs: Sequence[Run], metric: str, baseline: str | None, order: Sequence[Path] = ()
) -> list[Ranking]:
    """One ranking for each data set and set of test rows among the finished runs.

    `order` lists run folders, best first, where a search has ranked them by its own score.
    """
    by_rows = defaultdict(list)
    for run in runs:
        if run.status == "done":
            by_rows[run.fingerprints].append(run)
    rankings = [_ordered(members, metric, order) for members in by_rows.values()]
    if baseline is not None:
        _use_baseline(rankings, baseline)
    for ranking in rankings:
        if ranking.others:
            _judge(ranking)
    return sorted(rankings, key=lambda ranking: ranking.data)


def _ordered(runs: list[Run], metric: str, order: Sequence[Path]) -> Ranking:
    problems = []
    if any(
        run.measures[f"{split}_{metric}"] is None for run in runs for split in ("valid", "test")
    ):
        metric, problems = "logloss", ["AUC is undefined on rows of one class, so logloss decides."]
    settings = pool(runs)
    settings.sort(key=lambda setting: -_GAIN[metric] * (setting.mean(f"valid_{metric}") or 0))
    places = defaultdict(lambda: len(order), {path: place for place, path in enumerate(order)})
    settings.sort(key=lambda s: min(places[run.folder.path] for run in s.runs + s.reruns))
    keys, following = telling_keys(settings)
    names = short_names(keys or ["model"])
    for setting in settings:
        pairs = (
            (name, setting.values[key]) for key, name in names.items() if key in setting.values
        )
        setting.label = " ".join(f"{name}={written(value)}" for name, value in pairs) or "default"
    best, data = settings[0], str(runs[0].data)
    best.verdict = "best"
    return Ranking(
        data, runs[0].test_rows, metric, settings, list(names), following, best, problems=problems
    )


def _use_baseline(rankings: list[Ranking], baseline: str) -> None:
    for ranking in rankings:
        found = [setting for setting in ranking.settings if setting.label == baseline]
        found = found or [setting for setting in ranking.settings if setting.matches(baseline)]
        if len(found) > 1:
            raise UserError(f"the baseline {baseline} fits several settings; {_choices(found)}")
        if found:
            ranking.reference.verdict = "unknown"
            ranking.reference = found[0]
            ranking.reference.verdict = "baseline"
        else:
            ranking.problems.append("The baseline was not run on these rows; the best stands in.")
    if not any(ranking.reference.verdict == "baseline" for ranking in rankings):
        settings = [setting for ranking in rankings for setting in ranking.settings]
        fix = _choices(settings) if settings else "no run has finished"
        raise UserError(f"the baseline {baseline} fits no finished run; {fix}")


def _choices(settings: list[Setting]) -> str:
    examples = ", ".join(f"'{setting.label}'" for setting in settings[:4])
    return f"name a run's folder or one setting, such as {examples}"


def _judge(ranking: Ranking) -> None:
    picked = ranking.reference.verdict == "best"
    families = {
        metric: Family.of([s.by_seed(f"test_{metric}") for s in ranking.settings], picked)
        for metric in METRICS
    }
    ranking.comparisons = families[ranking.metric].comparisons
    try:
        rows = ranking.reference.runs[0].folder.predictions("test", "label", "weight", "group")
        sample = Sample(rows["label"], rows.get("weight"), rows.get("group"))
        reference = sample.estimates(_logits(ranking.reference, rows["label"]))
    except UserError as error:
        ranking.problems.append(f"No intervals: {error}.")
        return
    ranking.by_group = sample.groups is not None
    for setting in ranking.others:
        try:
            estimates = sample.estimates(_logits(setting, rows["label"]))
        except UserError as error:
            ranking.problems.append(f"No interval for {setting.label}: {error}.")
            continue
        same_seeds = setting.seeds == ranking.reference.seeds
        for metric, estimate in estimates.items():
            setting.differences[metric] = difference(
                estimate, reference[metric], families[metric], same_seeds
            )
        setting.verdict = verdict(setting.differences[ranking.metric], ranking.metric)


def _logits(setting: Setting, labels: np.ndarray) -> Iterator[np.ndarray]:
    for run in setting.runs:
        saved = run.folder.predictions("test", "label", "logit")
        if not np.array_equal(saved["label"], labels):
            raise UserError(f"{run.folder.predictions_path('test')} holds other rows")
        yield saved["logit"]


def verdict(found: Difference, metric: str) -> str:
    if found.low > 0 or found.high < 0:
        return "better" if found.value * _GAIN[metric] > 0 else "worse"
    return "not distinguishable"
