"""What a comparison says in words, whether on a terminal, in Markdown or on a page."""

from collections.abc import Callable, Iterator
from datetime import datetime

from ctrbench.comparison.discovery import CODE, VERSION, Run
from ctrbench.comparison.ranking import Ranking
from ctrbench.comparison.variants import Variant
from ctrbench.report import text

RANKED_APART = "Runs on different data or different test rows are ranked apart."
CROSS_FITTED = (
    "An ensemble's validation scores are cross-fitted: each row is scored with weights that were "
    "chosen on other rows."
)
_MOST_NAMED = 3
_CLEARLY_QUICKER = 0.8  # as a share of the best variant's training time


def heading(ranking: Ranking) -> str:
    runs = sum(len(variant.runs) for variant in ranking.variants)
    counts = {"setting": len(ranking.variants), "run": runs, "test row": ranking.test_rows}
    return f"{ranking.data}: " + ", ".join(text.plural(n, noun) for noun, n in counts.items())


def conclusion(ranking: Ranking) -> list[str]:
    """The answer, as a headline and the sentences that support it."""
    if not ranking.others:
        headline = f"{ranking.reference.label} is the only setting run on these rows."
        return [headline, *_shortcomings(ranking)]
    headline = f"{ranking.variants[0].label} is best on validation."
    return [headline, *_verdicts(ranking), *_quicker_alternative(ranking), *_shortcomings(ranking)]


def notes(ranking: Ranking) -> list[str]:
    """The small print below the table."""
    found = [*_one_seed(ranking), *_method(ranking), *_versions(ranking), *_not_shown(ranking)]
    return [*found, *_ensembles(ranking), *ranking.problems]


def _ensembles(ranking: Ranking) -> Iterator[str]:
    if any(variant.runs[0].is_ensemble for variant in ranking.variants):
        yield CROSS_FITTED


def _verdicts(ranking: Ranking) -> Iterator[str]:
    clauses = [
        f"{_names(found)} {'is' if len(found) == 1 else 'are'} {verdict}"
        for verdict in ("better", "worse", "not distinguishable")
        if (found := _with_verdict(ranking, verdict))
    ]
    if not clauses:
        return
    reference = ranking.reference
    preposition = "from" if _with_verdict(ranking, "not distinguishable") else "than"
    against = "it" if reference.verdict == "best" else f"the baseline, {reference.label}"
    footnote = "" if all(map(ranking.knows_seed_noise, ranking.others)) else "*"
    yield f"On the test rows, {'; '.join(clauses)} {preposition} {against}.{footnote}"


def _quicker_alternative(ranking: Ranking) -> Iterator[str]:
    def seconds(variant: Variant) -> float:
        return variant.mean("train_s") or 0

    best, alike = ranking.reference, _with_verdict(ranking, "not distinguishable")
    if alike and best.verdict == "best":
        quickest = min(alike, key=seconds)
        if seconds(quickest) < _CLEARLY_QUICKER * seconds(best):
            share = seconds(quickest) / seconds(best)
            yield f"The quickest of those, {quickest.label}, trains in {share:.0%} of the time."


def _shortcomings(ranking: Ranking) -> Iterator[str]:
    if which := _having(ranking, lambda run: run.worse_than_constant):
        yield f"Worse in logloss than a constant: {which}."
    if which := _having(ranking, lambda run: run.still_improving):
        yield f"Still improving at the last epoch, so more trainer.epochs may help: {which}."


def _having(ranking: Ranking, holds: Callable[[Run], bool]) -> str:
    """The variants that have such a run: by label, or by rank where there are many."""
    counts = [sum(map(holds, variant.runs)) for variant in ranking.variants]
    if len(counts) > 1 and counts == [len(variant.runs) for variant in ranking.variants]:
        return "every run"
    by_rank, names = sum(map(bool, counts)) > _MOST_NAMED, []
    for place, (variant, count) in enumerate(zip(ranking.variants, counts, strict=True), 1):
        if count:
            seeds = f" ({count} of {len(variant.runs)} seeds)" if count < len(variant.runs) else ""
            names.append(f"{place if by_rank else variant.label}{seeds}")
    return f"{'ranks ' * by_rank}{text.listed(names)}" if names else ""


def _versions(ranking: Ranking) -> Iterator[str]:
    """Which hash is which, since a hash does not say."""
    runs = sorted((run for v in ranking.variants for run in v.runs), key=lambda run: run.started)
    for key, owner in ((CODE, "the models' source"), (VERSION, "ctrbench")):
        if key in ranking.label_keys:
            first: dict[str, str] = {}
            for run in runs:
                day = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M}"
                commit = f", commit {run.commit}" if run.commit and key == CODE else ""
                first.setdefault(run.settings[key], f"{key}={run.settings[key]} ({day}{commit})")
            yield f"Versions of {owner}, oldest first: {', '.join(first.values())}."


def _one_seed(ranking: Ranking) -> Iterator[str]:
    if all(len(variant.runs) > 1 for variant in ranking.variants):
        return
    if ranking.others:
        yield (
            "* With one seed, seed noise is unknown: the verdict holds for these trained models, "
            "and another seed may change it. Add seed=1,2,3 to a sweep."
        )
    else:
        yield "With one seed, seed noise is unknown."


def _method(ranking: Ranking) -> Iterator[str]:
    several_seeds = any(len(variant.runs) > 1 for variant in ranking.variants)
    sentences = ["± is the standard deviation over seeds."] if several_seeds else []
    if ranking.others:
        grouping = ", taken group by group" if ranking.by_group else ""
        clauses = [f"are paired on the test rows{grouping}"]
        if several_seeds:
            clauses.append("include seed noise")
        if ranking.comparisons > 1:
            clauses.append(f"allow for {ranking.comparisons:,} comparisons")
        sentences.append(f"Intervals {text.listed(clauses)}.")
    if sentences:
        yield " ".join(sentences)


def _not_shown(ranking: Ranking) -> Iterator[str]:
    if ranking.accompanying_keys:
        yield f"Changing along with the settings shown: {', '.join(ranking.accompanying_keys)}."
    if reruns := sum(len(variant.reruns) for variant in ranking.variants):
        yield (
            f"{text.plural(reruns, 'earlier run')} of the same seed and settings left out: "
            "a rerun is not a new sample."
        )


def _with_verdict(ranking: Ranking, verdict: str) -> list[Variant]:
    return [variant for variant in ranking.variants if variant.verdict == verdict]


def _names(variants: list[Variant]) -> str:
    """Their labels, or just their number where the labels would swamp the sentence."""
    labels = sorted(variant.label for variant in variants)
    if len(labels) > _MOST_NAMED or len("".join(labels)) > text.WIDTH:
        return text.plural(len(labels), "setting")
    return text.listed(labels)
