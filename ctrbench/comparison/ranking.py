"""Variants put in order by their validation rows, and judged on their test rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ctrbench.comparison.discovery import Run
from ctrbench.comparison.labels import accompanying_keys, label_keys, variant_label
from ctrbench.comparison.statistics import (
    METRICS,
    Difference,
    HeldOutRows,
    SeedNoise,
    count_comparisons,
    difference,
)
from ctrbench.comparison.variants import Variant, group_seeds
from ctrbench.errors import UserError

_GAIN = {"auc": 1, "logloss": -1}  # the sign of an improvement


@dataclass
class Ranking:
    """The variants that were run on one data set with the same test rows."""

    data: str
    test_rows: int
    metric: str
    variants: list[Variant]  # the best on validation first
    reference: Variant  # the best or the baseline, from which the others are measured
    label_keys: list[str]  # the settings that name the variants
    accompanying_keys: list[str]  # the settings that change along with those
    by_group: bool = False  # whether the intervals take groups, not rows, as independent
    problems: list[str] = field(default_factory=list)

    @property
    def others(self) -> list[Variant]:
        return [variant for variant in self.variants if variant is not self.reference]

    @property
    def comparisons(self) -> int:
        return count_comparisons(len(self.variants), against_best=self.reference.verdict == "best")

    def knows_seed_noise(self, variant: Variant) -> bool:
        return min(len(variant.runs), len(self.reference.runs)) > 1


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
    rankings = [_order_by_validation(members, metric, order) for members in by_rows.values()]
    if baseline is not None:
        _use_baseline(rankings, baseline)
    for ranking in rankings:
        if ranking.others:
            _judge_on_test_rows(ranking)
    return sorted(rankings, key=lambda ranking: ranking.data)


def _order_by_validation(runs: list[Run], metric: str, order: Sequence[Path]) -> Ranking:
    problems = []
    if any(
        run.measures[f"{split}_{metric}"] is None for run in runs for split in ("valid", "test")
    ):
        metric, problems = "logloss", ["AUC is undefined on rows of one class, so logloss decides."]
    variants = group_seeds(runs)
    variants.sort(key=lambda variant: -_GAIN[metric] * (variant.mean(f"valid_{metric}") or 0))
    places = defaultdict(lambda: len(order), {path: place for place, path in enumerate(order)})
    variants.sort(key=lambda v: min(places[run.folder.path] for run in v.runs + v.reruns))
    variants[0].verdict = "best"
    keys = label_keys(variants) or ["model"]
    for variant in variants:
        variant.label = variant_label(variant, keys)
    return Ranking(
        data=str(runs[0].data),
        test_rows=runs[0].test_rows,
        metric=metric,
        variants=variants,
        reference=variants[0],
        label_keys=keys,
        accompanying_keys=accompanying_keys(variants, keys),
        problems=problems,
    )


def _use_baseline(rankings: list[Ranking], baseline: str) -> None:
    for ranking in rankings:
        found = [variant for variant in ranking.variants if variant.label == baseline]
        found = found or [variant for variant in ranking.variants if variant.matches(baseline)]
        if len(found) > 1:
            raise UserError(f"the baseline {baseline} fits several settings; {_choices(found)}")
        if found:
            ranking.reference.verdict = "unknown"
            ranking.reference = found[0]
            ranking.reference.verdict = "baseline"
        else:
            ranking.problems.append("The baseline was not run on these rows; the best stands in.")
    if not any(ranking.reference.verdict == "baseline" for ranking in rankings):
        variants = [variant for ranking in rankings for variant in ranking.variants]
        fix = _choices(variants) if variants else "no run has finished"
        raise UserError(f"the baseline {baseline} fits no finished run; {fix}")


def _choices(variants: list[Variant]) -> str:
    examples = ", ".join(f"'{variant.label}'" for variant in variants[:4])
    return f"name a run's folder or one setting, such as {examples}"


def _judge_on_test_rows(ranking: Ranking) -> None:
    """Give each variant its differences from the reference, and its verdict."""
    try:
        saved = ranking.reference.runs[0].folder.predictions(
            "test", "label", "weight", "group", "event"
        )
        rows = HeldOutRows(
            saved["label"], saved.get("weight"), saved.get("group"), saved.get("event")
        )
        reference = rows.estimates(_logits(ranking.reference, saved["label"]))
    except UserError as error:
        ranking.problems.append(f"No intervals: {error}.")
        return
    ranking.by_group = rows.groups is not None
    noise = {
        metric: SeedNoise.of(variant.by_seed(f"test_{metric}") for variant in ranking.variants)
        for metric in METRICS
    }
    for variant in ranking.others:
        try:
            estimates = rows.estimates(_logits(variant, saved["label"]))
        except UserError as error:
            ranking.problems.append(f"No interval for {variant.label}: {error}.")
            continue
        for metric, estimate in estimates.items():
            variant.differences[metric] = difference(
                estimate,
                reference[metric],
                comparisons=ranking.comparisons,
                noise=noise[metric],
                same_seeds=variant.seeds == ranking.reference.seeds,
            )
        variant.verdict = verdict(variant.differences[ranking.metric], ranking.metric)


def _logits(variant: Variant, labels: np.ndarray) -> Iterator[np.ndarray]:
    for run in variant.runs:
        saved = run.folder.predictions("test", "label", "logit")
        if not np.array_equal(saved["label"], labels):
            raise UserError(f"{run.folder.predictions_path('test')} holds other rows")
        yield saved["logit"]


def verdict(found: Difference, metric: str) -> str:
    if found.low > 0 or found.high < 0:
        return "better" if found.value * _GAIN[metric] > 0 else "worse"
    return "not distinguishable"
