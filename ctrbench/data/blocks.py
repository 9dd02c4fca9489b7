"""Counts and clicks by key, as a row may see them: from other blocks of rows, never its own.

N rows, S distinct keys. A *tally* is a weighted count and the clicks among it.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ctrbench.jit import compiled

BLOCKS = 8  # a key's tallies in all of them fill one cache line


@dataclass
class Blocks:
    """Training rows, with the block that each is in."""

    numbers: np.ndarray  # (N,) uint8
    tallies: np.ndarray  # (N, 2) float32: what each row adds to its key
    ordered: bool  # whether a row sees the earlier blocks only, or all the others
    are_periods: bool = False

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, numbers=self.numbers[rows], tallies=self.tallies[rows])

    def seen_by_rows(
        self, slots: np.ndarray, keys: int, rate: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's level and lift (N, 2), and each key's total (S, 2).

        Nothing in them may tell a row's period, or a model would carry the last period's click
        rate into a future that has its own.
        """
        by_block = np.zeros((keys, BLOCKS, 2), np.float32)
        seen, totals = np.empty_like(self.tallies), np.zeros((keys, 2), np.float32)
        _tally(slots, self.numbers, self._counted, self.ordered, by_block, seen, totals)
        stretch: np.ndarray | float = 1.0
        if self.are_periods:  # a count so far stands for the count that all periods would give
            so_far = np.cumsum([0, *self._sums[0]])
            stretch = (so_far[-1] / np.maximum(so_far, 1)).astype(np.float32)[self.numbers]
        return levels_and_lifts(seen, rate, stretch), totals

    @cached_property
    def _counted(self) -> np.ndarray:
        """The tallies, with each period's clicks scaled to the overall rate."""
        if not self.are_periods:
            return self.tallies
        counts, clicks = self._sums
        rate = clicks.sum() / counts.sum()
        scales = np.stack([np.ones(BLOCKS), (counts * rate + 10) / (clicks + 10)], 1)
        return self.tallies * scales.astype(np.float32)[self.numbers]

    @cached_property
    def _sums(self) -> list[np.ndarray]:
        return [np.bincount(self.numbers, column, BLOCKS) for column in self.tallies.T]


@compiled
def _tally(
    slots: np.ndarray,
    blocks: np.ndarray,
    tallies: np.ndarray,
    ordered: bool,
    by_block: np.ndarray,
    seen: np.ndarray,
    totals: np.ndarray,
) -> None:
    for row, slot in enumerate(slots):
        by_block[slot, blocks[row], 0] += tallies[row, 0]
        by_block[slot, blocks[row], 1] += tallies[row, 1]
    for row, slot in enumerate(slots):
        count = clicks = np.float32(0)
        # Summed afresh: a total less the own block would keep that block's rounding.
        for block in range(BLOCKS):
            counts = block < blocks[row] if ordered else block != blocks[row]
            count += by_block[slot, block, 0] * np.float32(counts)
            clicks += by_block[slot, block, 1] * np.float32(counts)
        seen[row, 0], seen[row, 1] = count, clicks
    for slot in range(len(totals)):
        for block in range(BLOCKS):
            totals[slot, 0] += by_block[slot, block, 0]
            totals[slot, 1] += by_block[slot, block, 1]


def levels_and_lifts(
    tallies: np.ndarray, rate: float, stretch: np.ndarray | float = 1.0
) -> np.ndarray:
    """(N, 2): a count in steps of √2, and the log odds of a click less those of the `rate`."""
    count, clicks = tallies[:, 0], tallies[:, 1]
    levels = np.floor(np.log1p(count * stretch) * (2 / math.log(2)) + 0.01)
    half = 0.5  # of a click and of a non-click, added to each tally
    odds = (clicks + half) / (np.maximum(count - clicks, 0) + half)
    return np.stack([levels, np.log(odds * (count * (1 - rate) + half) / (count * rate + half))], 1)
