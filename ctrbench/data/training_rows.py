"""The rows that roles and fields are learned from, with their labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ctrbench.data.blocks import Blocks
from ctrbench.data.cells import as_text, take
from ctrbench.data.chunks import Chunk, column_names
from ctrbench.errors import UserError

SAMPLE_ROWS = 100_000


class TrainingChunk(NamedTuple):
    chunk: Chunk
    mask: np.ndarray  # which of its rows are training rows
    start: int  # how many training rows come before it


class TrainingRows:
    """All of a data set's chunks, and a `mask` of their rows that may be learned from."""

    seen: np.ndarray | None = None  # which of them trained the parent run
    set_aside: Callable[[np.ndarray], np.ndarray] = staticmethod(np.asarray)  # out of memory

    def __init__(
        self,
        chunks: Sequence[Chunk],
        mask: np.ndarray | None = None,
        labelled: Callable[[], Blocks] | None = None,
    ) -> None:
        self._labelled = labelled
        ends = np.cumsum([chunk.rows for chunk in chunks])
        masks = np.split(np.ones(ends[-1], bool) if mask is None else mask, ends[:-1])
        self._starts = np.cumsum([0, *map(np.count_nonzero, masks)])
        self.chunks = list(map(TrainingChunk, chunks, masks, self._starts))

    def __len__(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def blocks(self) -> Blocks:
        """Their labels, for the fields that learn from those."""
        if self._labelled is None:
            raise UserError(
                "with statistics, `transform` would show the training rows their own labels; "
                "use CTRClassifier or the command, which keep them apart"
            )
        return self._labelled()

    @cached_property
    def names(self) -> list[str]:
        """The first file's columns; for libffm, the fields of all training rows."""
        if not self.chunks[0].chunk.sparse:
            return list(self.chunks[0].chunk.columns)
        names = {name for own in self.chunks if own.mask.any() for name in own.chunk.columns}
        return column_names(sorted(names, key=lambda name: (len(name), name)), "data.path")

    @cached_property
    def sample_rows(self) -> np.ndarray:
        count = min(len(self), SAMPLE_ROWS)
        return np.sort(np.random.default_rng(0).choice(len(self), count, replace=False))

    @cached_property
    def sample(self) -> Chunk:
        """Training rows from all over the data, in order, for quantiles and for guessing roles."""
        ranks = self.sample_rows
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
        return replace(self.chunks[0].chunk, columns=columns, rows=len(ranks), place=place)
