"""FFM's sum over pairs of fields, straight from the table.

B rows, T tokens, F fields, K = embed_dim. A table row is W = (F − 1)·K numbers: one feature's
vectors for the other fields, in order. For each row of a batch, `facing` (F, W) holds at (i, j)
the vector of field j for field i. Both the score and the gradients are then long contiguous loops.
"""

import numpy as np
from numba import prange

from ctrbench.kernels.rows import Distinct, value_of
from ctrbench.kernels.runtime import kernel
from ctrbench.kernels.simd import LANES, dot, prefetch_row, put, put_lanes, share


@kernel(inline="always")
def _spread(
    facing: np.ndarray,
    to: int,
    table: np.ndarray,
    at: int,
    count: int,
    k: int,
    width: int,
    value: float,
    add: bool,
) -> None:
    """Move `count` adjacent vectors of a table row down one column of `facing`."""
    whole = k - k % LANES
    for c in range(0, whole, LANES):
        for j in range(count):
            put_lanes(facing, to + j * width + c, table, at + j * k + c, value, add)
    for c in range(whole, k):
        for j in range(count):
            put(facing, to + j * width + c, table, at + j * k + c, 1, value, add)


@kernel
def _score_row(
    table: np.ndarray,
    width: int,
    rows: np.ndarray,
    values: np.ndarray,
    fields: np.ndarray,
    b: int,
    facing: np.ndarray,
    whole: bool,
) -> float:
    """Row b's score. It needs half of `facing`; gradients need it `whole`."""
    others = fields[-1]
    k = width // others
    total = table.dtype.type(0)
    for t in range(len(fields) - 1, -1, -1):
        f, at = fields[t], rows[b, t] * width
        value = value_of(values, b, t)
        add = t + 1 < len(fields) and fields[t + 1] == f
        prefetch_row(table, rows[min(b + 1, len(rows) - 1), t] * width, width)
        _spread(facing, (f - 1) * k, table, at, f, k, width, value, add)
        later = at + f * k
        if whole:
            _spread(facing, (f + 1) * width + f * k, table, later, others - f, k, width, value, add)
        # Going backwards, the later fields have already left their vectors for this one.
        total += value * dot(table, later, facing, f * width + f * k, width - f * k)
    return total


@kernel(parallel=True)
def scores(
    table: np.ndarray, rows: np.ndarray, values: np.ndarray, fields: np.ndarray, parts: int
) -> np.ndarray:
    """(B,)"""
    width, flat, out = table.shape[1], table.reshape(-1), np.empty(len(rows), table.dtype)
    for part in prange(parts):
        facing = np.empty((fields[-1] + 1) * width, table.dtype)
        start, stop = share(part, parts, len(rows))
        for b in range(start, stop):
            out[b] = _score_row(flat, width, rows, values, fields, b, facing, np.bool_(False))
    return out


@kernel(parallel=True)
def gradient(
    table: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    fields: np.ndarray,
    distinct: Distinct,
    slopes: np.ndarray,
    logits: np.ndarray,
    labels: np.ndarray,
    out: np.ndarray,
    parts: int,
) -> None:
    """Write the distinct rows' gradients to the first U rows of `out`, which has 2·B·T.

    `slopes` is the gradient of the scores, and `labels` empty. A training step saves the forward pass by giving
    `labels`, the rest of the model's `logits`, and the rows' weights as `slopes`: the scores are
    then added to `logits`, and `slopes` is multiplied by the logloss's derivative.

    Each part writes the rows that it is first to meet in place, and its share of earlier parts'
    rows to a spare region of its own. So no thread waits, and the sums have a fixed order.
    """
    width, tokens, count = table.shape[1], len(fields), len(distinct.rows)
    flat, sums, slots, known = table.reshape(-1), out.reshape(-1), distinct.slots, distinct.known
    places = np.empty((parts, count), np.int32)
    for part in prange(parts):
        facing = np.empty((fields[-1] + 1) * width, table.dtype)
        start, stop = share(part, parts, len(rows))
        place, spare = places[part], count + start * tokens
        for slot in range(count):
            place[slot] = -1
        for b in range(start, stop):
            score = _score_row(flat, width, rows, values, fields, b, facing, np.bool_(True))
            if len(labels):
                logits[b] += score
                slopes[b] *= 1 / (1 + np.exp(-logits[b])) - labels[b]
            for t in range(tokens):
                slot = slots[b, t]
                met = place[slot] >= 0
                if not met:
                    place[slot] = slot if slot >= known[start] else spare
                    spare += slot < known[start]
                slope = slopes[b] * value_of(values, b, t)
                put(sums, place[slot] * width, facing, fields[t] * width, width, slope, met)
    for part in prange(parts):
        for slot in range(np.int64(part), count, parts):
            for other in range(1, parts):
                if places[other, slot] >= count:
                    one = table.dtype.type(1)
                    put(sums, slot * width, sums, places[other, slot] * width, width, one, True)
