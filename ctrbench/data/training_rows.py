"""The rows that roles and fields are learned from, with their labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ctrbench.data.cells import as_text, take
from ctrbench.data.chunks import Chunk, column_names

SAMPLE_ROWS = 100_000


class TrainingChunk(NamedTuple):
    chunk: Chunk
    mask: np.ndarray  # which of its rows are training rows
    start: int  # how many training rows come before it


class TrainingRows:
    """All of a data set's chunks. `labels` and `weights` are those of the training rows alone."""

    def __init__(
        self,
        chunks: Sequence[Chunk],
        mask: np.ndarray | None = None,
        labels: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        ends = np.cumsum([chunk.rows for chunk in chunks])
        masks = np.split(np.ones(ends[-1], bool) if mask is None else mask, ends[:-1])
        self._starts = np.cumsum([0, *map(np.count_nonzero, masks)])
        self.chunks = list(map(TrainingChunk, chunks, masks, self._starts))
        self.labels, self.weights = labels, weights

    def __len__(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def names(self) -> list[str]:
        """The first file's columns; for libffm, the fields of all training rows."""
        if not self.chunks[0].chunk.sparse:
            return list(self.chunks[0].chunk.columns)
        names = {name for own in self.chunks if own.mask.any() for name in own.chunk.columns}
        return column_names(sorted(names, key=lambda name: (len(name), name)), "data.path")

    @cached_property
    def sample(self) -> Chunk:
        """Training rows from all over the data, in order, for quantiles and for guessing roles."""
        count = min(len(self), SAMPLE_ROWS)
        ranks = np.sort(np.random.default_rng(0).choice(len(self), count, replace=False))
        cuts = np.searchsorted(ranks, self._starts)
        picks = [
            (own.chunk, np.flatnonzero(own.mask)[ranks[cuts[at] : cuts[at + 1]] - own.start])
            for at, own in enumerate(self.chunks)
        ]

        def gather(name: str) -> pa.Array:
            parts = [take(chunk[name], rows) for chunk, rows in picks if len(rows)]
            alike = all(part.type == parts[0].type for part in parts)
            if not alike or pa.types.is_dictionary(parts[0].type):
                parts = [as_text(part) for part in parts]
            return pa.concat_arrays(parts)

        def place(row: int) -> str:
            at = int(np.searchsorted(cuts, row, side="right")) - 1
            chunk, rows = picks[at]
            return chunk.place(rows[row - cuts[at]])

        columns: dict[str, Callable[[], pa.Array]] = {n: partial(gather, n) for n in self.names}
        return replace(self.chunks[0].chunk, columns=columns, rows=count, place=place)
