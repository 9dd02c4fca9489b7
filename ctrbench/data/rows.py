"""Encoded rows: what a field gives, the cache stores, a batch holds and a model scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

Array = Any  # NumPy's, perhaps memory-mapped; in a training batch, torch's


@dataclass(frozen=True)
class Rows:
    """N rows of F fields, which have C id columns between them. An absent part is None."""

    ids: Array  # (N, C) int32
    values: Array = None  # (N, C) float32; absent where every value is 1
    labels: Array = None  # (N,) uint8
    weights: Array = None  # (N,) float32
    groups: Array = None  # (N,) int64
    events: Array = None  # (N,) int64, equal for copies of one event; absent without copies
    unseen: Array = None  # (N, F) bool: the cell's value has no token of its own
    missing: Array = None  # (N, F) bool

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        """A view of a slice, or a copy of the rows with these numbers."""
        return self.map(lambda part: part[rows] if isinstance(rows, slice) else part.take(rows, 0))

    def map(self, change: Callable[[Array], Array]) -> Self:
        return type(self)(**{name: change(part) for name, part in self.parts().items()})

    def parts(self) -> dict[str, Array]:
        return {name: part for name, part in vars(self).items() if part is not None}

    @classmethod
    def stacked(cls, blocks: Sequence[Self]) -> Self:
        """Blocks of rows, one below the other."""
        return cls(**{name: np.concatenate(parts) for name, parts in _by_part(blocks).items()})

    @classmethod
    def side_by_side(cls, fields: Sequence[Self]) -> Self:
        """The same rows' fields, joined."""
        # Joining whole columns and turning the result once is far quicker than filling by column.
        return cls(
            **{
                name: np.ascontiguousarray(np.concatenate([part.T for part in parts]).T)
                if name in ("ids", "values")
                else np.stack(parts).T
                for name, parts in _by_part(fields).items()
            }
        )


def _by_part(blocks: Sequence[Rows]) -> dict[str, list[Array]]:
    found = {name: [vars(block)[name] for block in blocks] for name in blocks[0].parts()}
    if any(block.values is not None for block in blocks):
        found["values"] = [
            np.ones_like(block.ids, np.float32) if block.values is None else block.values
            for block in blocks
        ]
    return found
