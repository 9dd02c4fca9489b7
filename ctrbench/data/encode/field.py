"""What every kind of field does. A new kind is a subclass that the encoder's module imports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from ctrbench.config.schema import ResolvedData
from ctrbench.data.chunks import Chunk
from ctrbench.data.rows import Rows
from ctrbench.data.training_rows import TrainingChunk, TrainingRows
from ctrbench.features import UNKNOWN, Feature

MISSING = 1
"""The id of an empty cell, unless `merge_missing` makes it UNKNOWN."""

FIELD_TYPES: dict[str, type["Field"]] = {}
"""Each kind of field, under the name that encoder.json has for it."""


@dataclass
class Field:
    """One input of a model, learned from the training rows. The last three parts are saved."""

    saved_as: ClassVar[str]
    kind: ClassVar[str]  # as models see it in `feature_dict`
    # The settings that `encode` reads. Two fields that differ in one of them are different fields.
    follows: ClassVar[tuple[str, ...]] = ("missing", "merge_missing", "hash_buckets")

    name: str
    column: str
    settings: ResolvedData
    state: dict[str, Any] = field(default_factory=dict)  # plain values, fit for JSON
    vocabulary: pa.StringArray | None = None  # the tokens, in order of id
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def __init_subclass__(cls) -> None:
        if "saved_as" in vars(cls):
            FIELD_TYPES[cls.saved_as] = cls

    @classmethod
    def requested(cls, settings: ResolvedData, columns: Sequence[str]) -> Iterator[Self]:
        """The fields of this kind that the settings ask for, among a file's `columns`."""
        return iter(())

    @classmethod
    def derived(cls, fields: Sequence["Field"], rows: TrainingRows) -> Iterator[Self]:
        """Those that it makes from the requested fields, once these are fitted."""
        return iter(())

    def describe(self) -> dict[str, Any]:
        return {
            "type": self.saved_as,
            "name": self.name,
            "column": self.column,
            "state": self.state,
        }

    @property
    def columns(self) -> list[str]:
        """The raw columns that it reads."""
        return [self.column]

    @property
    def missing_id(self) -> int:
        return UNKNOWN if self.settings.merge_missing else MISSING

    @property
    def vocab_size(self) -> int:
        raise NotImplementedError

    @property
    def width(self) -> int:
        """Its number of id columns."""
        return 1

    @property
    def has_values(self) -> bool:
        return False

    @property
    def feature(self) -> Feature:
        return {"kind": self.kind, "vocab_size": self.vocab_size, "tokens": self.width}

    def fit(self, rows: TrainingRows) -> None:
        """Learn from the rows. A field that has learned before keeps the meaning of its ids."""
        raise NotImplementedError

    def token_counts(self) -> np.ndarray:
        """How often the last `fit` met each of its tokens."""
        return np.empty(0, np.int32)

    def drop_tokens(self, below: int) -> None:
        """Forget the tokens whose count was lower."""

    def encode(self, chunk: Chunk) -> Rows:
        """Rows that it has not learned from. Their `unseen` and `missing` are flat, (N,)."""
        return chunk.read(self.column, self.encode_cells)

    def encode_training(self, rows: TrainingChunk) -> Rows:
        """A chunk that it was fitted on. A field that learns from labels must hide a row's own."""
        return self.encode(rows.chunk)

    def encode_cells(self, cells: pa.Array) -> Rows:
        raise NotImplementedError

    def encodes_as(self, other: "Field") -> bool:
        """Whether the two give the same ids and values for any row."""

        def facts(each: Field) -> list[object]:
            settings = [getattr(each.settings, key) for key in each.follows]
            learned = each.state, each.vocabulary or None, each.arrays.keys()
            return [each.saved_as, each.columns, each.feature, settings, *learned]

        return facts(self) == facts(other) and all(
            np.array_equal(own, other.arrays[n], equal_nan=True) for n, own in self.arrays.items()
        )

    def row_keys(self, chunk: Chunk) -> np.ndarray:
        """A uint64 for each row's value, however rare. It needs no vocabulary."""
        raise NotImplementedError

    @property
    def distinct_keys(self) -> int:
        return self.state["distinct"]

    def with_room(self, chunk: Chunk) -> Self:
        """This field, or a copy with more id columns where these rows need them."""
        return self

    def findings(self) -> list[str]:
        """What it could not encode in full."""
        return []

    def in_terms_of(self, parent: Self) -> Rows:
        """For each of its ids, what the field that it grew from made of the same cell."""
        ids = np.arange(self.vocab_size)
        return Rows(np.where(ids < parent.vocab_size, ids, UNKNOWN)[:, None])

    def read_with(self, options: Mapping[str, Any]) -> None:
        """Follow the reading settings of a file that is written otherwise than in training."""
