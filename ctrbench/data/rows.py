"""Encoded rows, as the trainer and the scorer take them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Split:
    """N encoded rows of T tokens, in file order. The arrays may be memory-mapped."""

    ids: np.ndarray  # (N, T) int32, C order
    values: np.ndarray | None  # (N, T) float32; None where every value is 1
    labels: np.ndarray  # (N,) uint8
    weights: np.ndarray | None = None  # (N,) float32
    groups: np.ndarray | None = None  # (N,) int64

    def __len__(self) -> int:
        return len(self.labels)
