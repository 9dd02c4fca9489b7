"""Fields of numbers, one class for each `numeric_encoding`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ctrbench.config.schema import ResolvedData
from ctrbench.data.cells import BadCell, as_text, keys
from ctrbench.data.chunks import Chunk
from ctrbench.data.columns.numbers import decimal_mark, numbers, present
from ctrbench.data.encode.categorical import CategoricalField, DerivedField, Tokens
from ctrbench.data.rows import Rows
from ctrbench.data.training_rows import TrainingRows
from ctrbench.features import UNKNOWN
from ctrbench.jit import compiled

_LARGEST = 1e300  # infinities become this: still the extremes, but safe to subtract


class NumberField(CategoricalField):
    """`state["integer"]` marks a column that may hold ids, where a stray word is only unknown."""

    @classmethod
    def requested(cls, settings: ResolvedData, columns: Sequence[str]) -> Iterator[Self]:
        if settings.numeric_encoding == cls.saved_as:
            for column in (*settings.numeric, *settings.integer):
                yield cls(column, column, settings, {"integer": column in settings.integer})

    def read_with(self, options: Mapping[str, Any]) -> None:
        self.state["decimal"] = options.get("decimal") or self.state["decimal"]
        super().read_with(options)

    def read(self, cells: pa.Array) -> np.ndarray:
        decimal, strict = self.state["decimal"], not self.state["integer"]
        return numbers(cells, decimal, self.settings.missing, strict).clip(-_LARGEST, _LARGEST)

    def fit(self, rows: TrainingRows) -> None:
        rows.sample.read(self.column, self._learn)
        if self.counts_tokens:
            super().fit(rows)

    @property
    def counts_tokens(self) -> bool:
        return False

    def learn_scale(self, distinct: np.ndarray, counts: np.ndarray) -> None:
        """Learn from a sample's sorted distinct numbers and how often each occurs."""

    def _learn(self, sample: pa.Array) -> None:
        if "decimal" not in self.state:
            given = self.settings.decimal
            self.state["decimal"] = given or decimal_mark(sample, self.settings.missing)
        values = self.read(sample)
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        self.state["distinct"] = len(distinct)
        self.learn_scale(distinct, counts)


class OrderedField(NumberField):
    """Ids in the numbers' order, one per knot, and after them any tokens for exact values."""

    @property
    def kind(self) -> str:  # type: ignore[override]
        return "integer" if self.counts_tokens else "numeric"

    @property
    def counts_tokens(self) -> bool:
        return self.state["integer"] or self.settings.exact_numbers

    @property
    def first_token_id(self) -> int:
        return self.missing_id + 1 + max(len(self.knots), 1)

    @property
    def knots(self) -> np.ndarray:
        return np.array(self.state["knots"], np.float64)

    def learn_scale(self, distinct: np.ndarray, counts: np.ndarray) -> None:
        knots = self.choose_knots(distinct, counts)
        if "knots" in self.state:
            # Where the numbers have moved, many new knots fall between two of the parent's.
            stretch = np.searchsorted(self.knots, knots, "right")
            crowded = np.bincount(stretch)[stretch] >= min(3, len(knots) / 2)
            knots = np.union1d(self.knots, knots[crowded])
        self.state["knots"] = knots.tolist()

    def choose_knots(self, distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def in_terms_of(self, parent: Self) -> Rows:
        ids, values = parent.place(self.knots)
        tokens = parent.first_token_id + np.arange(len(self.vocabulary or ()))
        is_new = tokens >= parent.vocab_size
        tokens[is_new] = UNKNOWN
        if values is None and is_new.any():  # a number without a token had its bucket's id
            tokens[is_new] = parent.place(numbers(self.vocabulary, "point")[is_new])[0][0]

        def single(own: np.ndarray) -> Rows:
            in_first_column = np.eye(1, len(ids), dtype=np.float32)
            return Rows(np.tile(own, (len(ids), 1)).T, in_first_column.repeat(len(own), 0))

        knots = Rows(ids.T, None if values is None else values.T)
        return Rows.stacked([single(np.arange(self.missing_id + 1)), knots, single(tokens)])

    @property
    def distinct_keys(self) -> int:
        return super().distinct_keys if self.counts_tokens else 0

    def row_keys(self, chunk: Chunk) -> np.ndarray:
        """Of the number itself where it may be an id, and otherwise of the knot below it."""
        values = chunk.read(self.column, self.read)
        if self.counts_tokens:
            return np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)
        return self.place(values)[0][0].astype(np.uint64)

    def tokens(self, cells: pa.Array) -> Tokens:
        return self._exact(self.read(cells))

    def encode_cells(self, cells: pa.Array) -> Rows:
        values = self.read(cells)
        absent = np.isnan(values)
        ids, shares = self.place(values)
        unseen, missing = np.zeros_like(absent), absent
        if self.counts_tokens:
            exact = self.look_up(self._exact(values))[0]
            if self.state["integer"] and (words := self._words(cells, absent)).any():
                ids[:, words] = UNKNOWN
                missing = absent & ~words
            unseen = (exact == UNKNOWN) & ~missing
            if shares is None:
                ids = np.where(exact == UNKNOWN, ids, exact)
            else:
                ids, shares = np.vstack([ids, exact]), np.vstack([shares, ~absent])
        return Rows(ids.T, None if shares is None else shares.T, unseen=unseen, missing=missing)

    def place(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The ordered ids (id columns, rows), and their values if they have any."""
        raise NotImplementedError

    def _exact(self, values: np.ndarray) -> Tokens:
        return super().tokens(pa.array(values))

    def _words(self, cells: pa.Array, absent: np.ndarray) -> np.ndarray:
        words = absent & (keys(as_text(cells)) != 0) if absent.any() else absent
        if words.any():
            return words & present(cells, self.settings.missing).is_valid().to_numpy(False)
        return words


class BucketField(OrderedField):
    """One id: that of the last knot that the number reaches. Zero has a bucket to itself."""

    saved_as = "buckets"

    def choose_knots(self, distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
        bins = self.settings.numeric_bins or 1
        knots = _quantiles(distinct, counts, bins, ends=False)
        if 0 in distinct and distinct[-1] > 0:
            above = [0, np.finfo(np.float64).tiny]
            knots = np.union1d(knots[knots != distinct[distinct > 0][0]], above)
        return knots

    def place(self, values: np.ndarray) -> tuple[np.ndarray, None]:
        ids = np.empty(len(values), np.int32)
        _bucket(values, self.knots, self.missing_id, ids)
        return ids[None], None


class InterpolatedField(OrderedField):
    """Two ids: the knots on either side, each with a value that grows as the number nears it."""

    saved_as = "interpolated"

    @property
    def width(self) -> int:
        return 2 + self.counts_tokens

    @property
    def has_values(self) -> bool:
        return True

    def choose_knots(self, distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
        knots = _quantiles(distinct, counts, self.settings.numeric_bins or 1, ends=True)
        return np.union1d(knots, [0]) if 0 in distinct else knots

    def place(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        absent, last = np.isnan(values), len(self.knots) - 1
        # Nearness is on a logarithmic scale, or one outlier would flatten the last stretch.
        position = np.interp(np.arcsinh(values), np.arcsinh(self.knots), np.arange(last + 1))
        position[absent] = 0
        lower = position.astype(np.int32)
        ids = self.missing_id + 1 + np.stack([lower, np.minimum(lower + 1, last)], dtype=np.int32)
        ids[:, absent] = self.missing_id
        share = (position - lower).astype(np.float32)
        return ids, np.stack([1 - share, share])


class LogSquaredField(NumberField, DerivedField):
    """A token for floor(ln(x)²) above 2 and for x itself otherwise, as BARS has for Criteo_x4."""

    saved_as, kind = "log_squared", "numeric"

    @property
    def counts_tokens(self) -> bool:
        return True

    def derive(self, cells: pa.Array) -> np.ndarray:
        values = self.read(cells)
        buckets = np.trunc(np.where(values > 2, np.log(np.maximum(values, 2)) ** 2, values))
        return np.where(buckets == 0, np.nan, buckets) if self.settings.merge_missing else buckets


class LinearField(NumberField):
    """One id whose value is the number itself, as BARS has for Criteo_x1."""

    saved_as = kind = "linear"

    @property
    def has_values(self) -> bool:
        return True

    @property
    def vocab_size(self) -> int:
        return self._id + 1

    @property
    def distinct_keys(self) -> int:
        return 0

    @property
    def _id(self) -> int:
        return 0 if self.settings.merge_missing else self.first_token_id

    def encode_cells(self, cells: pa.Array) -> Rows:
        values = self.read(cells)
        if (huge := np.abs(values) > 1e30).any():
            raise BadCell(huge.argmax(), "is beyond ±1e30; use another data.numeric_encoding")
        absent = np.isnan(values)
        ids = np.where(absent, self.missing_id, self._id).astype(np.int32)
        values[absent] = 0 if self.settings.merge_missing else 1
        values = values.astype(np.float32)
        return Rows(ids[:, None], values[:, None], unseen=np.zeros_like(absent), missing=absent)


def _quantiles(distinct: np.ndarray, counts: np.ndarray, bins: int, ends: bool) -> np.ndarray:
    """About `bins` of the numbers, evenly spaced by rank; with `ends`, the largest among them."""
    if len(distinct) <= bins:
        return distinct if len(distinct) else np.zeros(1)
    # A common number counts for one bin at most, or a column of mostly zeros would get few knots.
    weights = counts.astype(np.float64)
    for _ in range(30):
        weights = np.minimum(counts, weights.sum() / bins)
    ranks = np.cumsum(weights) - weights
    wanted = np.linspace(0, ranks[-1], bins, endpoint=ends)
    return np.unique(distinct[np.searchsorted(ranks, wanted)])


@compiled
def _bucket(values: np.ndarray, knots: np.ndarray, missing_id: int, ids: np.ndarray) -> None:
    """A binary search that takes each step for all rows, so that none waits for another."""
    ids[:] = 0
    span = len(knots)
    while span > 1:
        half = span // 2
        for row in range(len(values)):
            ids[row] += half * (knots[np.uint64(ids[row] + half)] <= values[row])
        span -= half
    for row in range(len(values)):
        ids[row] = missing_id + (ids[row] + 1) * (values[row] == values[row])
