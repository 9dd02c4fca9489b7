"""Fields of tokens: how one column's cells become ids, and what that learns from training rows."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from ctrbench.data.cells import as_text, keys, take
from ctrbench.data.chunks import TrainingRows
from ctrbench.data.columns.times import guess_format, seconds, time_part
from ctrbench.data.encode.keytable import KeyTable
from ctrbench.data.schema import DataSettings
from ctrbench.errors import UserError
from ctrbench.features import UNKNOWN, Feature

MISSING = 1
"""The id of an empty cell, unless `merge_missing` makes it UNKNOWN."""


class Encoded(NamedTuple):
    ids: np.ndarray  # (tokens, rows), so that each token's ids are contiguous
    values: np.ndarray | None
    unseen: np.ndarray  # which rows have a value without a token of its own
    missing: np.ndarray


class Tokens(NamedTuple):
    text: pa.StringArray
    keys: np.ndarray  # 0 where missing
    rows: np.ndarray | slice = slice(None)  # the row of each token


@dataclass
class Field:
    """One token per cell. The other kinds of field change how cells give tokens."""

    kind: ClassVar[str] = "categorical"

    name: str
    column: str
    settings: DataSettings
    state: dict[str, Any] = field(default_factory=dict)  # what was learned, fit for JSON
    vocabulary: pa.StringArray | None = None  # in order of id

    @property
    def missing_id(self) -> int:
        return UNKNOWN if self.settings.merge_missing else MISSING

    @property
    def first_token_id(self) -> int:
        return self.missing_id + 1

    @property
    def width(self) -> int:
        return 1

    @property
    def has_values(self) -> bool:
        return False

    @property
    def feature(self) -> Feature:
        size = self.first_token_id + len(self.vocabulary or ())
        return {"kind": self.kind, "vocab_size": size, "tokens": self.width}

    def fit(self, rows: TrainingRows) -> None:
        """Learn from the rows. A field that has learned before only appends tokens."""
        counts, frequent = KeyTable(), []
        for chunk, mask in rows:
            if mask.any():
                tokens = chunk.read(self.column, self.tokens)
                reached = counts.add(tokens.keys, mask[tokens.rows], self.settings.min_count or 1)
                frequent.append(take(tokens.text, reached))
        new = pa.concat_arrays(frequent)
        new_keys = self.keys(new)
        # Common tokens first: the rows that training touches most then lie together in memory.
        order = np.argsort(-counts.get(new_keys), kind="stable")
        if self.vocabulary is None:
            self.vocabulary = take(new, order)
        else:
            unknown = order[self._ids.get(new_keys[order]) == UNKNOWN]
            self.vocabulary = pa.concat_arrays([self.vocabulary, take(new, unknown)])
            del self._ids
        self.state |= {"distinct": len(counts), "checksum": _checksum(self.keys(self.vocabulary))}

    def encode(self, array: pa.Array) -> Encoded:
        ids, missing = self.look_up(self.tokens(array))
        unseen = (ids == UNKNOWN) & ~missing
        ids += missing * np.int32(self.missing_id)
        return Encoded(ids[None], None, unseen, missing)

    def tokens(self, array: pa.Array) -> Tokens:
        text = as_text(array)
        return Tokens(text, self.keys(text))

    def keys(self, text: pa.StringArray) -> np.ndarray:
        found = keys(text, self.settings.missing)
        if buckets := self.settings.hash_buckets:
            return (found % np.uint64(buckets) + np.uint64(1)) * (found != 0)
        return found

    def look_up(self, tokens: Tokens) -> tuple[np.ndarray, np.ndarray]:
        """Each token's id or UNKNOWN, and which tokens are missing."""
        return self._ids.get(tokens.keys), tokens.keys == 0

    @cached_property
    def _ids(self) -> KeyTable:
        table = KeyTable()
        if self.vocabulary:
            found = None
            with suppress(pa.ArrowInvalid):  # it may come from a damaged file
                self.vocabulary.validate(full=True)
                found = self.keys(self.vocabulary)
                table.add(found, self.first_token_id + np.arange(len(found)))
            whole = found is not None and _checksum(found) == self.state["checksum"]
            if not whole or len(table) != len(self.vocabulary):
                raise UserError(f"the saved vocabulary of {self.name!r} is damaged; train again")
        return table


def _checksum(found: np.ndarray) -> int:
    return zlib.crc32(found.data)


class DerivedField(Field):
    """A few tokens computed from the cells. Markers and hashing are for the cells themselves."""

    def derive(self, array: pa.Array) -> np.ndarray:
        raise NotImplementedError

    def tokens(self, array: pa.Array) -> Tokens:
        return super().tokens(pa.array(self.derive(array)))

    def keys(self, text: pa.StringArray) -> np.ndarray:
        return keys(text)


class TimeField(DerivedField):
    """The hour, weekday or weekend of a time; `state["part"]` says which."""

    kind = "time"

    def fit(self, rows: TrainingRows) -> None:
        if "format" not in self.state:
            self.state["format"] = self.settings.time_format or rows.sample.read(
                self.column, lambda array: guess_format(array, self.settings.missing)
            )
        super().fit(rows)

    def derive(self, array: pa.Array) -> np.ndarray:
        moments = seconds(array, self.state["format"], self.settings.missing)
        return time_part(moments, self.state["part"])
