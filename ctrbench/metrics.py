"""Metrics over a whole split, and each row's influence on them.

A row's influence is the change in a metric that leaving the row out would undo, to first order.
"""

import math
from typing import Any

import numpy as np

from ctrbench.arrays import probabilities


def metrics(
    labels: np.ndarray,
    logits: np.ndarray,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> dict[str, Any]:
    """AUC, logloss, NE and calibration. One that is undefined is None, and `note` says why."""
    clicked, logits = np.asarray(labels) > 0, np.asarray(logits, np.float64)
    weights = row_weights(weights, len(clicked))
    found: dict[str, Any] = dict.fromkeys(("auc", "logloss", "ne", "calibration"))
    found["rows"] = len(clicked)
    clicks, others = weights[clicked].sum(), weights[~clicked].sum()
    if not clicks + others:
        return found | {"note": "no row has any weight"}
    rate = clicks / (clicks + others)
    found["logloss"] = float(np.average(_losses(clicked, logits), weights=weights))
    if clicks:
        found["calibration"] = float(np.average(probabilities(logits), weights=weights) / rate)
    if not (clicks and others):
        return found | {"note": "every row is a click" if clicks else "no row is a click"}
    found["ne"] = found["logloss"] / -float(rate * np.log(rate) + (1 - rate) * np.log1p(-rate))
    found["auc"] = auc(clicked, logits, weights)
    if groups is not None:
        found |= _group_auc(clicked, logits, weights, np.asarray(groups))
    return found


def merit(found: dict[str, Any], monitor: str) -> float:
    """The monitored metric, with more being better."""
    if monitor == "auc-logloss":
        return found["auc"] - found["logloss"]
    return -found[monitor] if monitor == "logloss" else found[monitor]


def auc(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The chance that a click outscores a non-click, a tie counting half. NaN without both."""
    clicked = np.asarray(labels) > 0
    levels = _Levels(clicked, np.asarray(scores), row_weights(weights, len(clicked)))
    pairs = levels.clicks.sum() * levels.others.sum()
    return float((levels.clicks * _below(levels.others)).sum() / pairs) if pairs else math.nan


def auc_with_influences(
    clicked: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The influences are DeLong's, extended to weights. Both classes must have weight."""
    levels = _Levels(clicked, scores, weights)
    click_total, other_total = levels.clicks.sum(), levels.others.sum()
    # The share of the opposite class that a row at each level is ordered rightly against.
    click_wins = _below(levels.others) / other_total
    other_wins = 1 - _below(levels.clicks) / click_total
    value = np.average(click_wins, weights=levels.clicks)
    influences = np.empty(len(clicked))
    influences[levels.order] = np.where(
        clicked[levels.order],
        ((click_wins - value) / click_total)[levels.of_sorted_row],
        ((other_wins - value) / other_total)[levels.of_sorted_row],
    )
    return float(value), influences * weights


def logloss_with_influences(
    clicked: np.ndarray, logits: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    losses = _losses(clicked, logits)
    value = np.average(losses, weights=weights)
    return float(value), weights * (losses - value) / weights.sum()


def row_weights(weights: np.ndarray | None, rows: int) -> np.ndarray:
    return np.ones(rows) if weights is None else np.asarray(weights, np.float64)


def _losses(clicked: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, np.where(clicked, -logits, logits), dtype=np.float64)


def _group_auc(
    clicked: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> dict[str, Any]:
    """The mean of the groups' AUCs, weighted by impressions. Groups of one class are skipped.

    One sort serves all groups, where scikit-learn would take a call for each of millions.
    """
    levels = _Levels(clicked, scores, weights, groups)
    starts, below = levels.group_starts, _below(levels.others)
    in_earlier_groups = below[starts] - levels.others[starts] / 2
    below -= np.repeat(in_earlier_groups, np.diff(starts, append=len(below)))
    wins, clicks, others = (
        np.add.reduceat(column, starts)
        for column in (levels.clicks * below, levels.clicks, levels.others)
    )
    mixed = (clicks > 0) & (others > 0)
    aucs, sizes = wins[mixed] / (clicks * others)[mixed], (clicks + others)[mixed]
    return {
        "group_auc": float(np.average(aucs, weights=sizes)) if mixed.any() else None,
        "group_weighting": "impressions",
        "groups": int(mixed.sum()),
        "groups_skipped": int((~mixed).sum()),
    }


class _Levels:
    """The distinct scores in rising order, group after group, with each class's weight at each."""

    def __init__(
        self,
        clicked: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None = None,
    ) -> None:
        self.order = np.argsort(scores) if groups is None else np.lexsort((scores, groups))
        new_level = _differs_from_previous(scores[self.order])
        if groups is not None:
            new_group = _differs_from_previous(groups[self.order])
            new_level |= new_group
            self.group_starts = np.flatnonzero(new_group[new_level])  # each group's lowest level
        self.of_sorted_row = np.cumsum(new_level) - 1
        clicked, weights = clicked[self.order], weights[self.order]
        self.clicks = np.bincount(self.of_sorted_row, weights * clicked)
        self.others = np.bincount(self.of_sorted_row, weights * ~clicked)


def _below(weight_by_level: np.ndarray) -> np.ndarray:
    """The weight at all lower levels, and half of that at each level itself."""
    return np.cumsum(weight_by_level) - weight_by_level / 2


def _differs_from_previous(values: np.ndarray) -> np.ndarray:
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs
