"""FFM's sum over pairs of fields, straight from the table.

B rows, T id columns, F fields, K = embed_dim. A table row is W = (F − 1)·K numbers: one feature's
vectors for the other fields, in order. So the vector that meets field f's j-th one belongs to
field j and is its (f − 1)-th if j < f, and belongs to field j + 1 and is its f-th otherwise.

A row of the batch is read in place, through `starts`: where each field's W numbers begin. They fit
the first-level cache, which a transposed copy beside them would overflow.
"""

from typing import Any

import numpy as np
from numba import uint64

from ctrbench.kernels.parallel import in_parallel, parallel_kernel, share
from ctrbench.kernels.rows import value_of
from ctrbench.kernels.runtime import inlined, routine
from ctrbench.kernels.simd import (
    join,
    lane_sum,
    load,
    multiply_add,
    prefetch_row,
    put,
    splat,
    store,
)


@inlined
def _locate(
    table: np.ndarray,
    width: int,
    rows: np.ndarray,
    values: np.ndarray,
    fields: np.ndarray,
    b: int,
    starts: np.ndarray,
    pooled: np.ndarray,
) -> bool:
    """Fill `starts` for row b. They point into the table, or if True into `pooled`."""
    if len(values) == 0 and len(fields) == len(starts):
        for f in range(len(starts)):
            starts[f] = rows[b, f] * width
        return False
    for t in range(len(fields)):
        f, value = fields[t], value_of(values, b, t)
        starts[f] = f * width
        if t == 0 or f != fields[t - 1]:
            put(pooled, f * width, table, rows[b, t] * width, width, value, False)
        elif value != 0:
            put(pooled, f * width, table, rows[b, t] * width, width, value, True)
    return True


@inlined
def _score(source: np.ndarray, starts: np.ndarray, k: int) -> float:
    rest, others = source.dtype.type(0), len(starts) - 1
    even = odd = splat(rest, 4)  # two sums, so that one addition need not wait for the last
    for c in range(0, k - k % 4, 4):
        for f in range(others):
            own, theirs = starts[f] + c, f * k + c
            for j in range(f, others - 1, 2):
                partner = load(source, starts[uint64(j + 1)] + theirs, 4)
                even = multiply_add(load(source, own + j * k, 4), partner, even)
                partner = load(source, starts[uint64(j + 2)] + theirs, 4)
                odd = multiply_add(load(source, own + j * k + k, 4), partner, odd)
            if (others - f) % 2:
                partner = load(source, starts[others] + theirs, 4)
                even = multiply_add(load(source, own + (others - 1) * k, 4), partner, even)
    for c in range(k - k % 4, k):
        for f in range(others):
            for j in range(f, others):
                partner_at = uint64(starts[uint64(j + 1)] + f * k + c)
                rest += source[uint64(starts[f] + j * k + c)] * source[partner_at]
    return rest + lane_sum(even) + lane_sum(odd)


@inlined
def _add_partners(
    sums: np.ndarray,
    to: int,
    source: np.ndarray,
    partners: np.ndarray,
    shift: int,
    k: int,
    slope: float,
    add: bool,
) -> None:
    """One id's gradient: its j-th vector's is `slope` times the one at partners[j] + shift."""
    zero, count = source.dtype.type(0), len(partners)
    paired = count - count % 2 if k == 4 else 0  # the usual size: two vectors fill one store
    for j in range(0, paired, 2):
        first, second = partners[uint64(j)] + shift, partners[uint64(j + 1)] + shift
        both = join(load(source, first, 4), load(source, second, 4))
        so_far = load(sums, to + j * 4, 8) if add else splat(zero, 8)
        store(sums, to + j * 4, multiply_add(splat(slope, 8), both, so_far))
    for c in range(0, k - k % 4, 4):
        for j in range(paired, count):
            at, partner = to + j * k + c, load(source, partners[uint64(j)] + shift + c, 4)
            part = load(sums, at, 4) if add else splat(zero, 4)
            store(sums, at, multiply_add(splat(slope, 4), partner, part))
    for c in range(k - k % 4, k):
        for j in range(len(partners)):
            place = uint64(to + j * k + c)
            before = sums[place] if add else zero
            sums[place] = before + slope * source[uint64(partners[j] + shift + c)]


@parallel_kernel
def scores(parts: int, *arguments: Any) -> None:
    in_parallel(_scores_part, parts, arguments)


@routine
def _scores_part(
    part: int,
    parts: int,
    table: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    fields: np.ndarray,
    out: np.ndarray,
) -> None:
    width, flat, own = table.shape[1], table.reshape(-1), share(part, parts, len(rows))
    starts = np.empty(fields[-1] + 1, np.int64)
    pooled = np.empty(len(starts) * width, table.dtype)
    for b in range(own.start, own.stop):
        for t in range(len(fields)):
            prefetch_row(flat, rows[min(b + 1, own.stop - 1), t] * width, width)
        source = pooled if _locate(flat, width, rows, values, fields, b, starts, pooled) else flat
        out[b] = _score(source, starts, width // fields[-1])


@parallel_kernel
def gradient(parts: int, places: np.ndarray, out: np.ndarray, *arguments: Any) -> None:
    """Write the distinct rows' gradients to the first U rows of `out`, which has 2·B·T.

    Each part writes the rows that it is first to meet in place, and its share of earlier parts'
    rows to a spare region of its own. So no thread waits, and the sums have a fixed order.
    `places` (parts, U) starts as −1, and tells where each part put each row.
    """
    in_parallel(_gradient_part, parts, (places, out, *arguments))
    in_parallel(_merge_part, parts, (places, out))


@routine
def _gradient_part(
    part: int,
    parts: int,
    places: np.ndarray,
    out: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    fields: np.ndarray,
    slots: np.ndarray,
    known: np.ndarray,
    slopes: np.ndarray,
    logits: np.ndarray,
    labels: np.ndarray,
) -> None:
    """With no `labels`, `slopes` is the gradient of the scores.

    A training step saves the forward pass by giving them, the rest of the model's `logits`, and
    the rows' weights as `slopes`: the scores are then added to `logits`, and `slopes` is multiplied
    by the logloss's derivative.
    """
    width, columns, own = table.shape[1], len(fields), share(part, parts, len(rows))
    flat, sums, k = table.reshape(-1), out.reshape(-1), width // fields[-1]
    starts, partners = np.empty(fields[-1] + 1, np.int64), np.empty(fields[-1], np.int64)
    pooled = np.empty(len(starts) * width, table.dtype)
    place, spare, earlier = places[part], places.shape[1] + own.start * columns, known[own.start]
    for b in range(own.start, own.stop):
        source = pooled if _locate(flat, width, rows, values, fields, b, starts, pooled) else flat
        if len(labels):
            logits[b] += _score(source, starts, k)
            slopes[b] *= 1 / (1 + np.exp(-logits[b])) - labels[b]
        for j in range(len(partners)):
            partners[j] = starts[j + 1]
        following = min(b + 1, own.stop - 1)
        for t in range(columns):
            prefetch_row(flat, rows[following, t] * width, width)
            prefetch_row(sums, max(slots[following, t], place[slots[following, t]]) * width, width)
            f, slot, slope = fields[t], slots[b, t], slopes[b] * value_of(values, b, t)
            if f:
                partners[f - 1] = starts[f - 1] - k
            met = place[slot] >= 0
            if not met:
                place[slot] = slot if slot >= earlier else spare
                spare += slot < earlier
            if slope != 0 or not met:
                _add_partners(sums, place[slot] * width, source, partners, f * k, k, slope, met)


@routine(_nrt=False)
def _merge_part(part: int, parts: int, places: np.ndarray, out: np.ndarray) -> None:
    count = places.shape[1]
    for slot in range(part, count, parts):
        for other in range(1, parts):
            spare = places[other, slot]
            if spare >= count:
                for c in range(out.shape[1]):
                    out[slot, c] += out[uint64(spare), c]
