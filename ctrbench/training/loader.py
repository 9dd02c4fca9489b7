"""Training batches, shuffled, as tensors on the device."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ctrbench.data.rows import Rows
from ctrbench.training.distributed import Ranks

_IDS_AT_ONCE = 2**21  # gathered and sent to the device together
_BLOCK_ROWS = 64
_WINDOW_ROWS = 2**18


@dataclass
class Loader:
    """In its batches the loss is Σ weights·logloss, summed over the processes."""

    rows: Rows
    batch_size: int
    seed: int
    device: torch.device
    ranks: Ranks

    def __post_init__(self) -> None:
        self.steps_per_epoch = -(-len(self.rows) // self.batch_size)
        weights = self.rows.weights
        self._mean_weight = 1.0 if weights is None else float(weights.mean(dtype=np.float64))

    def rows_in(self, steps: int) -> int:
        epochs, rest = divmod(steps, self.steps_per_epoch)
        return epochs * len(self.rows) + rest * self.batch_size

    def batches(self, first_step: int) -> Iterator[Rows]:
        """This process's part of each batch, without end. A step's rows depend only on the seed."""
        (epoch, first), size = divmod(first_step, self.steps_per_epoch), self.batch_size
        together = size * max(1, _IDS_AT_ONCE // (size * self.rows.ids.shape[1]))
        while True:
            for window in shuffled_windows(len(self.rows), size, self.seed, epoch, first):
                for start in range(0, len(window), together):
                    yield from self._as_batches(self.rows[window[start : start + together]])
            epoch, first = epoch + 1, 0

    def _as_batches(self, rows: Rows) -> Iterator[Rows]:
        starts = range(0, len(rows), self.batch_size)
        bounds = [(start, min(start + self.batch_size, len(rows))) for start in starts]
        weights = np.ones(len(rows), np.float32) if rows.weights is None else rows.weights
        for start, stop in bounds:
            weights[start:stop] /= (stop - start) * self._mean_weight
        sent = Rows(rows.ids, rows.values, rows.labels.astype(np.float32), weights).map(self._sent)
        for start, stop in bounds:
            yield sent[self.ranks.share(start, stop)]

    def _sent(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        if self.device.type == "cuda" and torch.cuda.is_available():
            tensor = tensor.pin_memory()  # lets the copy overlap the steps that are still queued
        return tensor.to(self.device, non_blocking=True)


def shuffled_windows(
    rows: int, batch_size: int, seed: int, epoch: int, first_batch: int = 0
) -> Iterator[np.ndarray]:
    """An epoch's row numbers from batch `first_batch` on, in windows of whole batches.

    A window draws short blocks of adjacent rows from all over the file, and shuffles their rows.
    So a batch spans the file even when it is in time order, while a window reads few enough
    pages for data that is larger than memory.
    """
    random = np.random.default_rng([seed, epoch])
    whole = rows // _BLOCK_ROWS
    blocks = np.append(random.permutation(whole), whole)  # the short block stays last
    size = batch_size * max(1, _WINDOW_ROWS // batch_size)
    skipped = first_batch * batch_size
    for start in range(skipped - skipped % size, rows, size):
        places = np.arange(start, min(start + size, rows))
        np.random.default_rng([seed, epoch, start + 1]).shuffle(places)
        places = places[max(0, skipped - start) :]
        yield blocks[places // _BLOCK_ROWS] * _BLOCK_ROWS + places % _BLOCK_ROWS
