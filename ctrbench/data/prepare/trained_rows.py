"""Which rows a run and its parents trained on, so that a warm start holds out none."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from ctrbench.arrays import to_arrow
from ctrbench.data.encode.encoder import Encoder
from ctrbench.data.prepare.row_keys import (
    RowKeys,
    chunk_keys,
    places_in,
    repeated_share,
    starts_of_runs,
)
from ctrbench.errors import UserError

FILE = "trained_rows.parquet"
_DROPPED_BITS = np.uint64(16)  # 48 are left: among a billion rows, one in 300,000 is mistaken
_MOST_LOOK_ALIKES = 0.25
_NEIGHBOURS = 8
_MOST_ID_COLUMNS = 4
_CLICK = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class TrainedRows:
    columns: list[str]  # that the keys are made of: the fields', since row ids may be renumbered
    # Where many rows look alike, a row is only known by the rows that follow it in its file.
    by_neighbours: bool
    keys: np.ndarray  # sorted
    last_time: float | None = None
    # Each row has a second key, of these and its label, in case another column is rewritten.
    id_columns: list[str] = field(default_factory=list)

    @classmethod
    def none(cls, rows: RowKeys, encoder: Encoder, events: np.ndarray | None) -> Self:
        """An empty record that suits these rows."""
        record = cls([name.casefold() for name in encoder.columns], False, np.empty(0, np.int64))
        found = record._keys(rows)
        found = found if events is None else found[events == np.arange(len(events))]
        if repeated_share(found) > _MOST_LOOK_ALIKES:
            return replace(record, by_neighbours=True)
        tokens = [*encoder.settings.categorical, *encoder.settings.timestamp]
        return replace(record, id_columns=_identifying(rows, tokens, record.columns))

    def holds(self, rows: RowKeys, labels: np.ndarray) -> np.ndarray:
        found = places_in(self.keys, self._keys(rows))[0]
        if self.id_columns:
            found[~found] = self._rewritten(rows.of(self.id_columns)[~found], labels[~found])
        if self.by_neighbours:
            # A row near the end of a file had other neighbours then, and cannot be told.
            before = np.convolve(found, np.ones(2 * _NEIGHBOURS))[: len(found)] > 0
            later = np.convolve(found[::-1], np.ones(2 * _NEIGHBOURS))[: len(found)][::-1] > 0
            found |= before & ~later
        return found

    def plus(
        self, rows: RowKeys, labels: np.ndarray, trained: np.ndarray, last_time: float | None
    ) -> Self:
        added = [self._keys(rows)[trained]]
        if self.id_columns:
            added.append(_labelled(rows.of(self.id_columns), labels)[trained])
        found = np.concatenate([self.keys, *added])
        found.sort()
        times = [time for time in (self.last_time, last_time) if time is not None]
        return replace(self, keys=found[starts_of_runs(found)], last_time=max(times, default=None))

    def save(self, folder: Path) -> None:
        about = {key: value for key, value in vars(self).items() if key != "keys"}
        table = pa.table({"key": to_arrow(self.keys)}, metadata={"about": json.dumps(about)})
        as_gaps = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"}
        parquet.write_table(table, folder / FILE, compression="none", **as_gaps)

    @classmethod
    def load(cls, file: Path | pa.NativeFile) -> Self:
        try:
            table = parquet.ParquetFile(file).read()
            return cls(keys=table["key"].to_numpy(), **json.loads(table.schema.metadata[b"about"]))
        except (OSError, pa.ArrowException, LookupError, TypeError, ValueError) as error:
            raise UserError(f"{file} is missing or damaged ({error}); copy it again") from None

    def _rewritten(self, ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Old rows keep their labels. New ones with the same ids often have the other label."""
        same, other = (places_in(self.keys, _labelled(ids, y))[0] for y in (labels, labels == 0))
        met = labels[same | other]
        by_chance = 2 * len(met) * met.var() if len(met) else 0
        return same & (by_chance >= 10 and np.count_nonzero(other) <= by_chance / 20)

    def _keys(self, rows: RowKeys) -> np.ndarray:
        own = found = rows.without(set(rows.columns) - set(self.columns))
        for step in range(1, _NEIGHBOURS * self.by_neighbours):
            found = found * np.uint64(0x9E3779B97F4A7C15) + np.roll(own, -step)
        return (found >> _DROPPED_BITS).view(np.int64)


def _labelled(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return ((ids + labels * _CLICK) >> _DROPPED_BITS).view(np.int64)


def _identifying(rows: RowKeys, candidates: list[str], columns: list[str]) -> list[str]:
    """The fewest of the candidates that tell the first chunk's rows apart as all `columns` do."""
    first = rows.chunks[0]
    shares = {
        name: repeated_share(chunk_keys(first, [name])) for name in map(str.casefold, candidates)
    }
    names, repeats = [], 1.0
    unavoidable = repeated_share(chunk_keys(first, columns))
    for name in sorted(shares, key=shares.__getitem__)[: min(_MOST_ID_COLUMNS, len(columns) - 1)]:
        names.append(name)
        repeats = repeated_share(chunk_keys(first, names)) - unavoidable
        if repeats * len(rows.whole) / first.rows < 0.002:  # they grow with the number of rows
            break
    return names if repeats < 0.02 else []
