"""The rule that gives an ensemble's members their weights.

It is ensemble selection (Caruana et al., 2004), on logits. M members, N rows.
"""

from collections.abc import Sequence

import numpy as np

from ctrbench.arrays import probabilities

_LARGEST_BAG = 5
_PICKS = 20
_ROWS_PER_CLASS = 50_000


def blend_weights(
    labels: np.ndarray, logits_by_member: Sequence[np.ndarray], weights: np.ndarray | None = None
) -> np.ndarray:
    """Each member's share in a mean of logits with a low logloss. `weights` are the rows'."""
    rows, shares = _sample(labels, weights)
    signs = np.where(labels[rows], -1, 1).astype(np.float32)
    logits = np.stack([own[rows] for own in logits_by_member])  # (M, N)
    errors = (logits + _common_shift(labels[rows], logits, shares)) * signs

    def losses(blends: np.ndarray) -> np.ndarray:
        return (np.maximum(blends, 0) + np.log1p(np.exp(-np.abs(blends)))) @ shares

    # Picking from nothing would follow the noise of a few rows, so start from the best few.
    best = np.argsort(losses(errors), kind="stable")[:_LARGEST_BAG]
    bags = errors[best].cumsum(0) / np.arange(1, len(best) + 1, dtype=np.float32)[:, None]
    bag_losses = losses(bags)
    picks = best[: bag_losses.argmin() + 1].tolist()
    total, lowest, kept = errors[picks].sum(0), bag_losses.min(), len(picks)
    for _ in range(_PICKS):
        found = losses((total + errors) / (len(picks) + 1))
        picks.append(found.argmin())
        total += errors[picks[-1]]
        if found.min() < lowest * (1 - 1e-6):  # by more than rounding
            lowest, kept = found.min(), len(picks)
    return np.bincount(picks[:kept], minlength=len(errors)) / kept


def _common_shift(labels: np.ndarray, logits: np.ndarray, shares: np.ndarray) -> np.float32:
    """How far all the members' logits are from these rows' click rate.

    Where that rate drifts, a member that happens to err its way would be picked for nothing: the
    next period has another rate. The shift takes no member farther from the rate than it was.
    """
    shifts = np.zeros(len(logits), np.float32)
    for _ in range(4):  # Newton's method
        rates = probabilities(logits + shifts[:, None])
        steps = (labels - rates) @ shares / (rates * (1 - rates) @ shares + 1e-12)
        shifts += steps.clip(-1, 1)
    low, high = min(2 * shifts.max(), 0), max(2 * shifts.min(), 0)
    return np.float32(np.median(shifts).clip(low, high))


def _sample(labels: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Rows with their shares of the loss. Each class is sampled alone, so rare clicks all stay."""
    random, rows, shares = np.random.default_rng(0), [], []
    weights = np.ones(len(labels), np.float32) if weights is None else weights
    for label in (0, 1):
        own = np.flatnonzero((labels == label) & (weights > 0))
        rows.append(np.sort(random.choice(own, min(len(own), _ROWS_PER_CLASS), replace=False)))
        shares.append(weights[rows[-1]] * (len(own) / max(len(rows[-1]), 1)))
    joined = np.concatenate(shares, dtype=np.float32)
    return np.concatenate(rows), joined / joined.sum()
