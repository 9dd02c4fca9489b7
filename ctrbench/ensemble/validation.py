"""What a blend is worth on the validation rows, which also chose its weights."""

from collections.abc import Sequence

import numpy as np

from ctrbench.ensemble.blend import blend_weights
from ctrbench.metrics import row_weights

FOLDS = 5


def blended(logits_by_member: Sequence[np.ndarray], shares: np.ndarray) -> np.ndarray:
    total = np.zeros(len(logits_by_member[0]), np.float32)
    for logits, share in zip(logits_by_member, shares, strict=True):
        if share:
            total += np.float32(share) * logits
    return total


def cross_fitted(
    labels: np.ndarray,
    logits_by_member: Sequence[np.ndarray],
    weights: np.ndarray | None = None,
    events: np.ndarray | None = None,
) -> np.ndarray:
    """Each row's logit under weights that were chosen without it and without its copies."""
    event = np.arange(len(labels)) if events is None else np.unique(events, return_inverse=True)[1]
    folds = (np.random.default_rng(0).permutation(event.max() + 1) % FOLDS)[event]
    weights, found = row_weights(weights, len(labels)), np.empty(len(labels), np.float32)
    for fold in range(FOLDS):
        shares = blend_weights(labels, logits_by_member, weights * (folds != fold))
        rows = np.flatnonzero(folds == fold)
        found[rows] = blended([logits[rows] for logits in logits_by_member], shares)
    return found


def gains(
    labels: np.ndarray,
    logits_by_member: Sequence[np.ndarray],
    shares: np.ndarray,
    weights: np.ndarray | None = None,
) -> list[float | None]:
    """How much higher the logloss is without each member. None for one with all or no weight."""
    signs, whole = np.where(labels, -1, 1).astype(np.float32), blended(logits_by_member, shares)

    def logloss(logits: np.ndarray) -> float:
        return float(np.average(np.logaddexp(0, signs * logits, dtype=float), weights=weights))

    with_all = logloss(whole)
    return [
        logloss((whole - share * logits) / (1 - share)) - with_all if 0 < share < 1 else None
        for logits, share in zip(logits_by_member, shares, strict=True)
    ]
