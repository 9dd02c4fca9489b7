"""Signs that a finished run is not what its model can do."""

from collections.abc import Sequence
from typing import Any

from ctrbench.metrics import merit

_LEAST_EXCESS = 1e-4  # over the constant's logloss, as a share of it
# Smaller gains over a whole epoch would not change a verdict. Logloss has no fixed scale.
_LEAST_LOGLOSS_GAIN = 5e-4  # as a share
_LEAST_AUC_GAIN = 2e-4
_SPENT_RATE = 0.02  # of the first learning rate


def worse_than_constant(result: dict[str, Any]) -> list[str]:
    """The splits on which the training rows' click rate has a lower logloss than the model."""
    return [
        split
        for split, constant in (result.get("constant_logloss") or {}).items()
        if constant and result["metrics"][split]["logloss"] > constant * (1 + _LEAST_EXCESS)
    ]


def last_gain(history: Sequence[dict[str, Any]], monitor: str) -> float | None:
    """What the last epoch gained on validation, if training ended while it was still improving."""
    if len(history) < 2 or history[-1]["lr"] < _SPENT_RATE * history[0]["lr"]:
        return None
    *earlier, last = (
        merit({key.removeprefix("valid_"): value for key, value in entry.items()}, monitor)
        for entry in history
    )
    # Epochs are rounded. A run of one epoch is measured from its first evaluation.
    count = sum(entry["epoch"] < history[-1]["epoch"] - 0.99 for entry in history)
    gain = last - max(earlier[: count or 1])
    least = -last * _LEAST_LOGLOSS_GAIN if monitor == "logloss" else _LEAST_AUC_GAIN
    return gain if last > max(earlier) and gain >= least else None
