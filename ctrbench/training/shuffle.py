"""The order in which training rows are read."""

from collections.abc import Iterator

import numpy as np

_BLOCK_ROWS = 64
_WINDOW_ROWS = 2**18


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
