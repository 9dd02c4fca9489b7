"""Reading a table's rows, and gradients that cover only the rows that a batch read.

B rows of a batch, T id columns, F fields, V rows of a table, W numbers in each, U distinct rows.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import uint64
from torch import Tensor

from ctrbench.errors import IdOutOfRange
from ctrbench.kernels.parallel import in_parallel, parallel_kernel, share
from ctrbench.kernels.runtime import array, inlined, kernel, routine, runs_kernels
from ctrbench.kernels.simd import prefetch_row, put


class Distinct(NamedTuple):
    rows: np.ndarray  # (U,) in order of first appearance
    slots: np.ndarray  # (B, T) each id's place in `rows`
    known: np.ndarray  # (B + 1,) how many of `rows` appear before each row of the batch


class RowFinder:
    """Maps a batch's ids to table rows, once for all the tables that share this finder."""

    def __init__(self, starts: list[int], sizes: list[int]) -> None:
        self.starts, self.sizes = np.array(starts, np.int32), np.array(sizes, np.int32)
        self._slot_of = np.zeros(starts[-1] + sizes[-1], np.int32)
        self._last: tuple[np.ndarray, Distinct] | None = None

    def rows(self, ids: Tensor) -> np.ndarray:
        """The ids' rows in the table. Kernels check no index, so all of theirs come from here."""
        ids = ids if ids.dtype == torch.int32 else ids.long()
        rows, signs = _offset(array(ids), self.starts, self.sizes)
        if signs.min() < 0:
            raise IdOutOfRange("an id lies outside its field's vocab_size")
        return rows

    def distinct(self, rows: np.ndarray) -> Distinct:
        if self._last is None or not np.array_equal(self._last[0], rows):
            self._last = rows, Distinct(*_distinct(rows, self._slot_of))
        return self._last[1]


@dataclass
class RowGradient:
    """The gradient of some rows of a table.

    Dropping repeats would make a GPU wait for their count. There a row may repeat: its `leader`
    holds its whole gradient, and the other places hold zeros.
    """

    rows: Tensor  # (U,)
    values: Tensor  # (U, W)
    leader: Tensor | None = None  # (U,)

    @classmethod
    def summed(cls, rows: Tensor, values: Tensor, table_rows: int) -> "RowGradient":
        """Add up the gradients of repeated rows."""
        if runs_kernels(values):
            distinct, slots = torch.unique(rows, return_inverse=True)
            total = values.new_zeros(len(distinct), values.shape[1])
            return cls(distinct.int(), total.index_add_(0, slots, values))
        rows = rows.long()
        places = torch.arange(len(rows), device=rows.device)
        leaders = rows.new_empty(table_rows)
        leader = leaders.scatter_reduce_(0, rows, places, "amin", include_self=False)[rows]
        return cls(rows, torch.zeros_like(values).index_add_(0, leader, values), leader)

    @classmethod
    def from_dense(cls, gradient: Tensor) -> "RowGradient":
        """The rows of a whole table's gradient that are not zero."""
        matrix = gradient.to_dense().reshape(len(gradient), -1)
        rows = matrix.any(1).nonzero()[:, 0]
        return cls(rows.int(), matrix[rows])

    @classmethod
    def joined(cls, pieces: list["RowGradient"], table_rows: int) -> "RowGradient":
        if len(pieces) == 1:
            return pieces[0]
        rows, values = torch.cat([p.rows for p in pieces]), torch.cat([p.values for p in pieces])
        return cls.summed(rows, values, table_rows)

    def dense(self, weight: Tensor) -> Tensor:
        return torch.zeros_like(weight).index_add_(0, self.rows, self.values)


@kernel
def _offset(ids: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    rows = np.empty(ids.shape, np.int32)
    signs = np.zeros(len(sizes), ids.dtype)  # negative once an id is below 0 or past its field
    for b in range(ids.shape[0]):
        for t in range(ids.shape[1]):
            signs[t] |= ids[b, t] | (sizes[t] - 1 - ids[b, t])
            rows[b, t] = ids[b, t] + starts[t]
    return rows, signs


@kernel
def _distinct(rows: np.ndarray, slot_of: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # `slot_of` holds slot + 1, or 0 for a row not met yet.
    found, slots = np.empty(rows.size, np.int32), np.empty_like(rows)
    known, count = np.zeros(len(rows) + 1, np.int64), 0
    for b in range(rows.shape[0]):
        for t in range(rows.shape[1]):
            row = uint64(rows[b, t])
            # Without a branch: whether a row is new is too hard to predict.
            new, found[uint64(count)] = slot_of[row] == 0, row
            count += new
            slot_of[row] += count * new
            slots[b, t] = slot_of[row] - 1
        known[b + 1] = count
    for slot in range(count):
        slot_of[uint64(found[slot])] = 0
    return found[:count], slots, known


@inlined
def value_of(values: np.ndarray, b: int, t: int) -> float:
    """An empty array stands for all ones: None would have each kernel compiled a second time."""
    return values[b, t] if len(values) else values.dtype.type(1)


@parallel_kernel
def pool(parts: int, *arguments: Any) -> None:
    in_parallel(_pool_part, parts, arguments)


@routine(_nrt=False)
def _pool_part(
    part: int,
    parts: int,
    table: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    into: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (B, outputs, W): id column t's row, times its value, is added to `into[t]`."""
    (_, outputs, width), own = out.shape, share(part, parts, len(rows))
    for b in range(own.start, own.stop):
        if outputs * width == 1:  # the linear term, where a loop's set-up would cost more than it
            total = table.dtype.type(0)
            for t in range(rows.shape[1]):
                total += value_of(values, b, t) * table[uint64(rows[b, t]), 0]
            out[b, 0, 0] = total
            continue
        for t in range(rows.shape[1]):
            prefetch_row(table, rows[min(b + 1, own.stop - 1), t] * width, width)
            to, add = (b * outputs + into[t]) * width, t > 0 and into[t] == into[t - 1]
            put(out, to, table, rows[b, t] * width, width, value_of(values, b, t), add)


@kernel(_nrt=False)
def pool_gradient(
    upstream: np.ndarray, slots: np.ndarray, values: np.ndarray, into: np.ndarray, out: np.ndarray
) -> None:
    """Add to `out` (U, W), from the gradient of `pool`'s result."""
    _, outputs, width = upstream.shape
    for b in range(len(slots)):
        if outputs * width == 1:
            slope = upstream[b, 0, 0]
            for t in range(slots.shape[1]):
                out[uint64(slots[b, t]), 0] += value_of(values, b, t) * slope
            continue
        for t in range(slots.shape[1]):
            at = (b * outputs + into[t]) * width
            put(out, slots[b, t] * width, upstream, at, width, value_of(values, b, t), True)
