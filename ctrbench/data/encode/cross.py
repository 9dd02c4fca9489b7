"""Fields on the values that several other fields have together, such as a site at an hour."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ctrbench.config.schema import ResolvedData
from ctrbench.data.cells import combined
from ctrbench.data.chunks import Chunk, find_column
from ctrbench.data.encode.field import FIELD_TYPES, Field
from ctrbench.data.encode.keytable import KeyTable
from ctrbench.data.rows import Rows
from ctrbench.data.training_rows import TrainingRows
from ctrbench.features import UNKNOWN


class CombinedField(Field):
    """`state["of"]` describes the fields whose values make its keys, which are `arrays["keys"]`."""

    @classmethod
    def of(cls, name: str, parts: Sequence[Field]) -> Self:
        described = [part.describe() for part in parts]
        return cls(name, parts[0].column, parts[0].settings, {"of": described})

    @cached_property
    def parts(self) -> list[Field]:
        """Copies without vocabularies: a rare value has no id, but it has a key."""
        return [
            FIELD_TYPES[part["type"]](part["name"], part["column"], self.settings, part["state"])
            for part in self.state["of"]
        ]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(part.column for part in self.parts))

    def row_keys(self, chunk: Chunk) -> np.ndarray:
        return combined([part.row_keys(chunk) for part in self.parts])

    def training_keys(self, rows: TrainingRows) -> Iterator[np.ndarray]:
        return (self.row_keys(own.chunk)[own.mask] for own in rows.chunks)

    def read_with(self, options: Mapping[str, Any]) -> None:
        for part in self.parts:
            part.read_with(options)

    @cached_property
    def numbers(self) -> KeyTable:
        """Each known key's place, from 1."""
        table = KeyTable()
        table.number(self.arrays.get("keys", np.empty(0, np.uint64)))
        return table

    def number_rows(self, rows: TrainingRows) -> np.ndarray:
        """Each training row's place among the keys, from 0. New keys are added."""
        found = [self.numbers.number(keys) for keys in self.training_keys(rows)]
        self.arrays["keys"], self.state["distinct"] = self.numbers.keys(), len(self.numbers)
        return np.concatenate(found) - 1


class CrossField(CombinedField):
    """An id for each combination that is frequent in the training rows."""

    saved_as, kind = "cross", "categorical"

    @classmethod
    def derived(cls, fields: Sequence[Field], rows: TrainingRows) -> Iterator[Self]:
        for parts in named_crosses(fields[0].settings, fields):
            yield cls.of(joint_name(parts), parts)

    @property
    def vocab_size(self) -> int:
        return 1 + len(self.arrays["keys"])

    def fit(self, rows: TrainingRows) -> None:
        known = len(self.numbers)
        counts = np.bincount(self.number_rows(rows), minlength=known)
        kept = (counts >= self.settings.min_count) | (np.arange(len(counts)) < known)
        self.arrays["keys"] = self.arrays["keys"][kept]
        del self.numbers

    def encode(self, chunk: Chunk) -> Rows:
        ids = self.numbers.get(self.row_keys(chunk))
        return Rows(ids[:, None], unseen=ids == UNKNOWN, missing=np.zeros(len(ids), bool))


def named_crosses(settings: ResolvedData, fields: Sequence[Field]) -> list[list[Field]]:
    by_name = {field.name: field for field in fields}
    origin = "data.crosses names fields, and this data"
    return [[by_name[find_column(n, by_name, origin)] for n in names] for names in settings.crosses]


def joint_name(parts: Sequence[Field]) -> str:
    return "*".join(part.name for part in parts)
