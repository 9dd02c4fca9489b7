"""Fields of tokens: each value that is frequent in the training rows gets an id."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from ctrbench.config.schema import ResolvedData
from ctrbench.data.cells import as_text, keys, take
from ctrbench.data.chunks import Chunk
from ctrbench.data.encode.field import Field
from ctrbench.data.encode.keytable import KeyTable
from ctrbench.data.rows import Rows
from ctrbench.data.training_rows import TrainingRows
from ctrbench.errors import UserError
from ctrbench.features import UNKNOWN


class Tokens(NamedTuple):
    text: pa.StringArray
    keys: np.ndarray  # 0 where missing
    rows: np.ndarray | slice = slice(None)  # the row of each token


class CategoricalField(Field):
    """One token per cell. Its subclasses change how cells give tokens."""

    saved_as = kind = "categorical"
    _counts = np.empty(0, np.int32)

    @classmethod
    def requested(cls, settings: ResolvedData, columns: Sequence[str]) -> Iterator[Self]:
        return (cls(column, column, settings) for column in getattr(settings, cls.saved_as))

    @property
    def first_token_id(self) -> int:
        return self.missing_id + 1

    @property
    def vocab_size(self) -> int:
        return self.first_token_id + len(self.vocabulary or ())

    def fit(self, rows: TrainingRows) -> None:
        counts, frequent = KeyTable(), []
        for chunk, mask, _ in rows.chunks:
            if mask.any():
                tokens = chunk.read(self.column, self.tokens)
                reached = counts.add(tokens.keys, mask[tokens.rows], self.settings.min_count)
                frequent.append(take(tokens.text, reached))
        new = pa.concat_arrays(frequent)
        new_keys = self.keys(new)
        # Common tokens first: the rows that training touches most then lie together in memory.
        order = np.argsort(-(found := counts.get(new_keys)), kind="stable")
        self._counts = found[order]
        if self.vocabulary is None:
            self.vocabulary = take(new, order)
        else:
            unknown = order[self._ids.get(new_keys[order]) == UNKNOWN]
            self.vocabulary = pa.concat_arrays([self.vocabulary, take(new, unknown)])
            del self._ids
        self.state |= {"distinct": len(counts), "checksum": _checksum(self.keys(self.vocabulary))}

    def token_counts(self) -> np.ndarray:
        return self._counts

    def drop_tokens(self, below: int) -> None:
        if self.vocabulary:
            self.vocabulary = self.vocabulary[: np.count_nonzero(self._counts >= below)]
            self.state["checksum"] = _checksum(self.keys(self.vocabulary))

    def encode_cells(self, cells: pa.Array) -> Rows:
        ids, missing = self.look_up(self.tokens(cells))
        unseen = (ids == UNKNOWN) & ~missing
        ids += missing * np.int32(self.missing_id)
        return Rows(ids[:, None], unseen=unseen, missing=missing)

    def row_keys(self, chunk: Chunk) -> np.ndarray:
        return chunk.read(self.column, self.tokens).keys

    def read_with(self, options: Mapping[str, Any]) -> None:
        if markers := options.get("missing"):
            _ = self._ids  # built while none of the tokens is a marker
            self.settings = self.settings.replace(missing=[*self.settings.missing, *markers])

    def tokens(self, cells: pa.Array) -> Tokens:
        text = as_text(cells)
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


class DerivedField(CategoricalField):
    """A few tokens computed from the cells. Markers and hashing are for the cells themselves."""

    def derive(self, cells: pa.Array) -> np.ndarray:
        raise NotImplementedError

    def tokens(self, cells: pa.Array) -> Tokens:
        return super().tokens(pa.array(self.derive(cells)))

    def keys(self, text: pa.StringArray) -> np.ndarray:
        return keys(text)
