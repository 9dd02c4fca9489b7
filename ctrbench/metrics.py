"""Metrics over a whole split, from logits."""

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
    weights = np.ones(len(clicked)) if weights is None else np.asarray(weights, np.float64)
    found: dict[str, Any] = dict.fromkeys(("auc", "logloss", "ne", "calibration"))
    found["rows"] = len(clicked)
    clicks, others = weights[clicked].sum(), weights[~clicked].sum()
    if not clicks + others:
        return found | {"note": "no row has any weight"}
    rate = clicks / (clicks + others)
    losses = np.logaddexp(0, np.where(clicked, -logits, logits))
    found["logloss"] = float(np.average(losses, weights=weights))
    if clicks:
        found["calibration"] = float(np.average(probabilities(logits), weights=weights) / rate)
    if not (clicks and others):
        return found | {"note": "every row is a click" if clicks else "no row is a click"}
    found["ne"] = found["logloss"] / -float(rate * np.log(rate) + (1 - rate) * np.log1p(-rate))
    found["auc"] = _group_auc(clicked, logits, weights, None)["group_auc"]
    return found if groups is None else found | _group_auc(clicked, logits, weights, groups)


def _group_auc(
    clicked: np.ndarray, logits: np.ndarray, weights: np.ndarray, groups: np.ndarray | None
) -> dict[str, Any]:
    """The mean of the groups' AUCs, weighted by impressions. Groups of one class are skipped.

    One sort serves all groups, where scikit-learn would take a call for each of millions.
    """
    order = np.argsort(logits) if groups is None else np.lexsort((logits, groups))
    new_group = np.zeros(len(order), bool)
    new_group[0] = True
    if groups is not None:
        new_group[1:] = np.diff(np.asarray(groups)[order]) != 0
    ties = np.flatnonzero(new_group | (np.diff(logits[order], prepend=0) != 0))
    hits, misses = (np.add.reduceat((weights * side)[order], ties) for side in (clicked, ~clicked))
    starts, group = np.flatnonzero(new_group[ties]), np.cumsum(new_group[ties]) - 1
    below = np.cumsum(misses) - misses
    wins = hits * (below - below[starts][group] + misses / 2)
    wins, hits, misses = (np.add.reduceat(column, starts) for column in (wins, hits, misses))
    mixed = (hits > 0) & (misses > 0)
    aucs, sizes = wins[mixed] / (hits * misses)[mixed], (hits + misses)[mixed]
    return {
        "group_auc": float(np.average(aucs, weights=sizes)) if mixed.any() else None,
        "group_weighting": "impressions",
        "groups": int(mixed.sum()),
        "groups_skipped": int((~mixed).sum()),
    }
