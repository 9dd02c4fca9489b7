"""Training batches, as tensors on the device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ctrbench.data.rows import Split
from ctrbench.training.distributed import Ranks
from ctrbench.training.shuffle import shuffled_windows

_TOKENS_AT_ONCE = 2**21  # gathered and sent to the device together


class Batch(NamedTuple):
    ids: Tensor
    values: Tensor | None
    labels: Tensor
    weights: Tensor  # the loss is Σ weights·logloss, summed over the processes


@dataclass
class Feed:
    split: Split
    batch_size: int
    seed: int
    device: torch.device
    ranks: Ranks

    def __post_init__(self) -> None:
        self.steps_per_epoch = -(-len(self.split) // self.batch_size)
        weights = self.split.weights
        self._mean_weight = 1.0 if weights is None else float(weights.mean(dtype=np.float64))

    def rows_in(self, steps: int) -> int:
        epochs, rest = divmod(steps, self.steps_per_epoch)
        return epochs * len(self.split) + rest * self.batch_size

    def batches(self, first_step: int) -> Iterator[Batch]:
        """This process's part of each batch, without end. A step's rows depend only on the seed."""
        (epoch, first), size = divmod(first_step, self.steps_per_epoch), self.batch_size
        together = size * max(1, _TOKENS_AT_ONCE // (size * self.split.ids.shape[1]))
        while True:
            for window in shuffled_windows(len(self.split), size, self.seed, epoch, first):
                for start in range(0, len(window), together):
                    yield from self._gathered(window[start : start + together])
            epoch, first = epoch + 1, 0

    def _gathered(self, rows: np.ndarray) -> Iterator[Batch]:
        split = self.split
        own = [
            self.ranks.share(start, min(start + self.batch_size, len(rows)))
            for start in range(0, len(rows), self.batch_size)
        ]
        ids, values, labels, weights = (
            None if column is None else np.asarray(column).take(rows, axis=0)
            for column in (split.ids, split.values, split.labels, split.weights)
        )
        assert ids is not None and labels is not None
        weights = np.ones(len(rows), np.float32) if weights is None else weights
        for start in range(0, len(rows), self.batch_size):
            batch = slice(start, start + self.batch_size)
            weights[batch] /= len(ids[batch]) * self._mean_weight
        tensors = [self._sent(part) for part in (ids, values, labels.astype(np.float32), weights)]
        for batch in own:
            yield Batch._make(None if tensor is None else tensor[batch] for tensor in tensors)

    def _sent(self, column: np.ndarray | None) -> Tensor | None:
        if column is None:
            return None
        tensor = torch.from_numpy(column)
        if self.device.type == "cuda" and torch.cuda.is_available():
            tensor = tensor.pin_memory()  # lets the copy overlap the steps that are still queued
        return tensor.to(self.device, non_blocking=True)
