"""Is a difference between two settings real? docs/compare.md derives what is computed here.

Two things are left to chance: which rows are in the test set, and which seeds were run. The first
is measured by each row's influence on the metric, the change that leaving it out would undo. A
metric's variance is the sum of the squared influences, and that of a paired difference the sum of
their squared differences. For AUC this is DeLong's method, extended to weights.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ctrbench.metrics import auc_with_influences, logloss_with_influences, row_weights

_WITH_INFLUENCES = {"auc": auc_with_influences, "logloss": logloss_with_influences}
METRICS = tuple(_WITH_INFLUENCES)
_FEWEST_GROUPS = 30  # fewer are a way to slice the rows, not a sample of users


@dataclass
class Estimate:
    """One metric of one setting."""

    by_seed: np.ndarray
    influence: np.ndarray  # on the seeds' mean, of each independent unit: a row, or a group
    row_freedom: int  # degrees of freedom of a variance over those units
    row_share: float  # the part of the mean's variance over seeds that more rows would remove

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Family:
    """What one difference needs to know of all the settings that are compared together."""

    comparisons: int = 1
    typical_variance: float = 0.0  # of a metric over one setting's seeds
    witnesses: int = 0  # the settings that have shown their seed noise

    @classmethod
    def of(cls, by_seed: Sequence[Any], reference_was_picked: bool) -> Self:
        """From each setting's metric for each of its seeds.

        Seeds that were lucky on the validation rows are lucky on the test rows too, so picking the
        best as the reference amounts to having looked at every pair.
        """
        comparisons = math.comb(len(by_seed), 2) if reference_was_picked else len(by_seed) - 1
        variances = [np.var(values, ddof=1) for values in by_seed if len(values) > 1]
        return cls(comparisons, float(np.median(variances or 0)), len(variances))


class Sample:
    """The test rows that every run of a comparison has scored."""

    def __init__(
        self,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        self.clicked = labels > 0
        self.weights = row_weights(weights, len(labels))
        counted = self.weights > 0
        rarer_class = min((counted & self.clicked).sum(), (counted & ~self.clicked).sum())
        self.metrics = METRICS if rarer_class else ("logloss",)
        units = rarer_class or counted.sum()
        self.groups = None
        if groups is not None:
            distinct, index = np.unique(groups, return_inverse=True)
            if len(distinct) >= _FEWEST_GROUPS:
                self.groups, units = index, min(units, len(distinct))
        self.freedom = max(1, int(units) - 1)

    def estimates(self, seeds: Iterable[np.ndarray]) -> dict[str, Estimate]:
        """Each defined metric from every seed's logits, of which one is held at a time."""
        values: dict[str, list[float]] = {metric: [] for metric in self.metrics}
        sums = {metric: np.zeros(1) for metric in self.metrics}
        squares = dict.fromkeys(self.metrics, 0.0)
        for logits in seeds:
            for metric in self.metrics:
                value, influence = _WITH_INFLUENCES[metric](self.clicked, logits, self.weights)
                if self.groups is not None:
                    influence = np.bincount(self.groups, influence)
                values[metric].append(value)
                sums[metric] = sums[metric] + influence
                squares[metric] += _squared(influence)
        return {m: self._pooled(values[m], sums[m], squares[m]) for m in self.metrics}

    def _pooled(self, values: list[float], total: np.ndarray, squares: float) -> Estimate:
        seeds = len(values)
        row_share = (squares - _squared(total) / seeds) / max(1, seeds - 1) / seeds
        return Estimate(np.array(values), total / seeds, self.freedom, row_share)


def difference(
    setting: Estimate, reference: Estimate, family: Family, same_seeds: bool = False
) -> Difference:
    """`setting` less `reference`. A family's intervals all hold together 95% of the time."""
    # Rounded, so that equal predictions pooled in another order differ by exactly nothing.
    value = round(setting.value - reference.value, 12)
    risk = 0.05 / family.comparisons  # Bonferroni
    rows = _margin(_squared(setting.influence - reference.influence), setting.row_freedom, risk)
    if same_seeds and len(setting.by_seed) > 1:
        # Similar models share a seed's luck, and pairing cancels it; for others pairing only costs
        # degrees of freedom. The narrower of the two counts, so each gets half of the risk.
        gaps = setting.by_seed - reference.by_seed
        paired = _margin(gaps.var(ddof=1) / len(gaps), len(gaps) - 1, risk / 2)
        seeds = min(paired, _unpaired_margin(setting, reference, family, risk / 2))
    else:
        seeds = _unpaired_margin(setting, reference, family, risk)
    # Each part has its own t quantile. With one for the sum, three seeds that happened to agree
    # would borrow the certainty of a million rows.
    margin = math.hypot(rows, seeds)
    return Difference(value, value - margin, value + margin)


def _unpaired_margin(setting: Estimate, reference: Estimate, family: Family, risk: float) -> float:
    sides = [side for side in (setting, reference) if len(side.by_seed) > 1]
    seeds = np.array([len(side.by_seed) for side in sides])
    # A few seeds say little about their own variance, so the other settings testify too: it is
    # taken to be no less than is typical, and is then known with more degrees of freedom.
    variances = [max(side.by_seed.var(ddof=1), family.typical_variance) for side in sides] / seeds
    if not variances.any():
        return 0.0
    welch = variances.sum() ** 2 / (variances**2 / (seeds - 1)).sum()
    beyond_rows = (variances - [side.row_share for side in sides]).clip(0).sum()
    return _margin(beyond_rows, welch * max(1, family.witnesses / 2), risk)


def _margin(variance: float, freedom: float, risk: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - risk / 2) * variance**0.5)


def _squared(vector: np.ndarray) -> float:
    return float(np.einsum("i,i", vector, vector))  # `@` would wake a pool of BLAS threads
