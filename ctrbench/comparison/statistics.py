"""Is a difference between two variants real? docs/compare.md gives the formulas.

Two things are left to chance: which rows are in the test set, and which seeds were run. The first
is measured by the rows' influences on the metric: a difference's variance is the sum of the squared
differences of the two variants' influences. For AUC this is DeLong's method.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ctrbench.metrics import auc_with_influences, logloss_with_influences, row_weights

_WITH_INFLUENCES = {"auc": auc_with_influences, "logloss": logloss_with_influences}
METRICS = tuple(_WITH_INFLUENCES)
_RISK = 0.05  # that any interval of a ranking misses the truth
_FEWEST_GROUPS = 30  # fewer are a way to slice the rows, not a sample of users


@dataclass
class Estimate:
    """One metric of one variant."""

    by_seed: np.ndarray
    influences: np.ndarray  # of each row, or each group of rows, on the mean over seeds
    row_degrees_of_freedom: int
    # Seeds differ partly by their luck on single test rows. This is that part of the variance of
    # their mean, which the rows' variance already includes.
    variance_from_rows: float

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class SeedNoise:
    """How much a metric typically varies from seed to seed, among the variants of a ranking."""

    median_variance: float
    variants: int  # those with several seeds, over which the median is taken

    @classmethod
    def of(cls, variants_by_seed: Iterable[Sequence[float]]) -> Self:
        variances = [np.var(values, ddof=1) for values in variants_by_seed if len(values) > 1]
        return cls(float(np.median(variances)) if variances else 0.0, len(variances))


_UNKNOWN_NOISE = SeedNoise(median_variance=0.0, variants=0)


class HeldOutRows:
    """The rows that every run of a comparison has scored."""

    def __init__(
        self,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        events: np.ndarray | None = None,
    ) -> None:
        self.clicked = labels > 0
        self.weights = row_weights(weights, len(labels))
        counted = self.weights > 0
        in_rarer_class = min((counted & self.clicked).sum(), (counted & ~self.clicked).sum())
        self.metrics = METRICS if in_rarer_class else ("logloss",)
        observations = in_rarer_class or counted.sum()
        self.groups = None  # each row's group, where groups are the independent observations
        for together in (events, groups):  # an event's copies lie within one group
            distinct, numbers = np.unique([] if together is None else together, return_inverse=True)
            if len(distinct) >= _FEWEST_GROUPS:
                self.groups, observations = numbers, min(observations, len(distinct))
        self.degrees_of_freedom = max(1, int(observations) - 1)

    def estimates(self, logits_by_seed: Iterable[np.ndarray]) -> dict[str, Estimate]:
        """Each metric that these rows define, for one variant."""
        totals = {metric: _SeedTotals() for metric in self.metrics}
        for logits in logits_by_seed:
            for metric, total in totals.items():
                value, influences = _WITH_INFLUENCES[metric](self.clicked, logits, self.weights)
                if self.groups is not None:
                    influences = np.bincount(self.groups, influences)
                total.add(value, influences)
        return {metric: total.estimate(self.degrees_of_freedom) for metric, total in totals.items()}


class _SeedTotals:
    """Running sums over a variant's seeds, so that one seed's rows are in memory at a time."""

    def __init__(self) -> None:
        self.values: list[float] = []
        self.influences = np.zeros(1)
        self.squares = 0.0

    def add(self, value: float, influences: np.ndarray) -> None:
        self.values.append(value)
        self.influences = self.influences + influences
        self.squares += _sum_of_squares(influences)

    def estimate(self, degrees_of_freedom: int) -> Estimate:
        seeds = len(self.values)
        # The variance of each row's influence over the seeds, summed over the rows.
        variance = (self.squares - _sum_of_squares(self.influences) / seeds) / max(1, seeds - 1)
        return Estimate(
            np.array(self.values), self.influences / seeds, degrees_of_freedom, variance / seeds
        )


def count_comparisons(variants: int, against_best: bool) -> int:
    """How many differences the intervals must allow for.

    Seeds that were lucky on the validation rows are lucky on the test rows too, so picking the
    best as the reference amounts to having looked at every pair.
    """
    return math.comb(variants, 2) if against_best else variants - 1


def difference(
    variant: Estimate,
    reference: Estimate,
    *,
    comparisons: int = 1,
    noise: SeedNoise = _UNKNOWN_NOISE,
    same_seeds: bool = False,
) -> Difference:
    """`variant` minus `reference`. The `comparisons` intervals all hold 95% of the time."""
    # Rounded, so that equal predictions averaged in another order differ by exactly nothing.
    value = round(variant.value - reference.value, 12)
    risk = _RISK / comparisons  # Bonferroni
    row_variance = _sum_of_squares(variant.influences - reference.influences)
    row_margin = _margin(row_variance, variant.row_degrees_of_freedom, risk)
    if same_seeds and len(variant.by_seed) > 1:
        # Similar models share a seed's luck, and pairing cancels it; for others pairing only costs
        # degrees of freedom. The narrower of the two counts, so each gets half of the risk.
        seed_margin = min(
            _paired_seed_margin(variant, reference, risk / 2),
            _unpaired_seed_margin(variant, reference, noise, risk / 2),
        )
    else:
        seed_margin = _unpaired_seed_margin(variant, reference, noise, risk)
    # Each part has its own t quantile. With one for the sum, three seeds that happened to agree
    # would be treated as if they were as certain as a million rows.
    margin = math.hypot(row_margin, seed_margin)
    return Difference(value, value - margin, value + margin)


def _paired_seed_margin(variant: Estimate, reference: Estimate, risk: float) -> float:
    gaps = variant.by_seed - reference.by_seed
    return _margin(gaps.var(ddof=1) / len(gaps), len(gaps) - 1, risk)


def _unpaired_seed_margin(
    variant: Estimate, reference: Estimate, noise: SeedNoise, risk: float
) -> float:
    """Welch's margin, from whichever of the two sides have several seeds."""
    sides = [side for side in (variant, reference) if len(side.by_seed) > 1]
    seeds = np.array([len(side.by_seed) for side in sides])
    # A few seeds can agree by chance, so a side's variance is raised to the median of all variants.
    # It then rests on the seeds of all those variants, and gains degrees of freedom to match.
    variances = [max(side.by_seed.var(ddof=1), noise.median_variance) for side in sides] / seeds
    if not variances.any():
        return 0.0
    welch_degrees = variances.sum() ** 2 / (variances**2 / (seeds - 1)).sum()
    not_from_rows = (variances - [side.variance_from_rows for side in sides]).clip(0).sum()
    return _margin(not_from_rows, welch_degrees * max(1, noise.variants / 2), risk)


def _margin(variance: float, degrees_of_freedom: float, risk: float) -> float:
    """Half the width of a two-sided t interval."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 1 - risk / 2) * variance**0.5)


def _sum_of_squares(vector: np.ndarray) -> float:
    return float(np.einsum("i,i", vector, vector))  # `@` would wake BLAS's threads
