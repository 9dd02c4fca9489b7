"""Is a difference between two settings real? docs/compare.md derives what is computed here.

Two things are left to chance: which rows are in the test set, and which seeds were run. The first
is measured by each row's influence on the metric, the change that leaving it out would undo. A
metric's variance is the sum of the squared influences, and that of a paired difference the sum of
their squared differences. For AUC this is DeLong's method, extended to weights.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

METRICS = ("auc", "logloss")
_FEWEST_GROUPS = 30  # fewer are a way to slice the rows, not a sample of users


@dataclass
class Estimate:
    """One metric of one setting, as a mean over its seeds."""

    value: float
    influence: np.ndarray  # of each independent unit: a row, or a group of rows
    row_freedom: int  # degrees of freedom of a variance over those units
    seeds: int
    spread: float  # the variance over seeds of the metric; 0 with one seed
    row_share: float  # the part of `spread` that more test rows would average away


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float


class Sample:
    """The test rows that every run of a comparison has scored."""

    def __init__(
        self,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        self.clicked = labels > 0
        self.weights = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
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
                value, influence = self._auc(logits) if metric == "auc" else self._logloss(logits)
                if self.groups is not None:
                    influence = np.bincount(self.groups, influence)
                values[metric].append(value)
                sums[metric] = sums[metric] + influence
                squares[metric] += _squared(influence)
        return {m: self._pooled(values[m], sums[m], squares[m]) for m in self.metrics}

    def _pooled(self, values: list[float], total: np.ndarray, squares: float) -> Estimate:
        seeds = len(values)
        spread = row_share = 0.0
        if seeds > 1:
            spread = float(np.var(values, ddof=1))
            row_share = (squares - _squared(total) / seeds) / (seeds - 1)
        mean = float(np.mean(values))
        return Estimate(mean, total / seeds, self.freedom, seeds, spread, row_share)

    def _logloss(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        losses = np.logaddexp(0, np.where(self.clicked, -logits, logits), dtype=np.float64)
        value = np.average(losses, weights=self.weights)
        return float(value), self.weights * (losses - value) / self.weights.sum()

    def _auc(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        _, level = np.unique(logits, return_inverse=True)  # tied scores share a level
        clicks = np.bincount(level, self.weights * self.clicked)
        others = np.bincount(level, self.weights * ~self.clicked)
        click_total, other_total = clicks.sum(), others.sum()
        # The share of the other class that a row at each level is ordered rightly against.
        click_wins = (np.cumsum(others) - others / 2) / other_total
        other_wins = 1 - (np.cumsum(clicks) - clicks / 2) / click_total
        value = (clicks * click_wins).sum() / click_total
        influence = np.where(
            self.clicked,
            ((click_wins - value) / click_total)[level],
            ((other_wins - value) / other_total)[level],
        )
        return float(value), influence * self.weights


def difference(setting: Estimate, reference: Estimate, comparisons: int = 1) -> Difference:
    """`setting` less `reference`. Of `comparisons` such intervals, all hold 95% of the time."""
    from scipy.special import stdtrit

    # Rounded, so that equal predictions pooled in another order differ by exactly nothing.
    value = round(setting.value - reference.value, 12)
    parts = [(_squared(setting.influence - reference.influence), float(setting.row_freedom))]
    if sides := [side for side in (setting, reference) if side.spread]:
        spreads = np.array([side.spread / side.seeds for side in sides])
        welch = spreads.sum() ** 2 / (spreads**2 / [side.seeds - 1 for side in sides]).sum()
        # The rows' variance has counted `row_share` already.
        parts.append((sum(max(0, s.spread - s.row_share) / s.seeds for s in sides), welch))
    # Each part gets its own t quantile. With one for the sum, three seeds that happened to agree
    # would borrow the certainty of a million rows.
    level = 1 - 0.025 / comparisons  # Bonferroni
    margin = math.hypot(*(stdtrit(freedom, level) * variance**0.5 for variance, freedom in parts))
    return Difference(value, value - margin, value + margin)


def comparison_count(settings: int, reference_was_picked: bool) -> int:
    """How many differences the intervals must allow for.

    Seeds that were lucky on the validation rows are lucky on the test rows too, so picking the
    best as the reference amounts to having looked at every pair.
    """
    return settings * (settings - 1) // 2 if reference_was_picked else settings - 1


def _squared(vector: np.ndarray) -> float:
    return float(np.einsum("i,i", vector, vector))  # `@` would wake a pool of BLAS threads
