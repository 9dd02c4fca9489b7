"""Raw rows as chunks of named Arrow columns, whether they come from a file or a DataFrame."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from ctrbench.data.cells import BadCell, as_text, keys
from ctrbench.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
CHUNK_ROWS = 1 << 16
MAX_COLUMNS = 10_000
MAX_LINE_BYTES = 4 << 20
UNNAMED = re.compile(r"unnamed_\d+|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Chunk:
    """Adjacent rows. A column is fetched when asked for, by its name in any letter case."""

    columns: dict[str, Callable[[], pa.Array]]
    rows: int
    origin: str  # the file, for messages
    place: Callable[[int], str]  # a row's file and line, for messages
    sparse: bool = False  # libffm: a field that these rows never mention is empty, not absent

    def __getitem__(self, name: str) -> pa.Array:
        if self.sparse and name.startswith("field_") and name not in self.columns:
            return pa.nulls(self.rows, pa.map_(pa.string(), pa.float64()))
        return self.columns[find_column(name, self.columns, self.origin)]()

    def read(self, name: str, parse: Callable[[pa.Array], T]) -> T:
        """Parse a column, telling the user where any bad cell is."""
        try:
            return parse(self[name])
        except BadCell as bad:
            raise UserError(f"{self.place(bad.row)}: column {name!r} {bad}") from None

    def without_blank_rows(self, label: str) -> "Chunk":
        """Spreadsheets write an empty row as a line of separators."""
        filled = keys(as_text(self[label])) != 0
        if filled.all():
            return self
        for name in self.columns:
            filled |= keys(as_text(self[name])) != 0
        kept = np.flatnonzero(filled)
        columns = held({name: self[name].take(kept) for name in self.columns})
        return replace(self, columns=columns, rows=len(kept), place=lambda at: self.place(kept[at]))


def held(arrays: dict[str, pa.Array]) -> dict[str, Callable[[], pa.Array]]:
    """Columns that are already in memory."""
    return {name: partial(arrays.__getitem__, name) for name in arrays}


def find_column(name: str, names: Collection[str], origin: str) -> str:
    if name in names:
        return name
    found = [other for other in names if other.casefold() == name.strip().casefold()]
    if len(found) == 1:
        return found[0]
    if found:
        raise UserError(f"{origin} has the columns {listed(found)}; write {name!r} as one of them")
    close = difflib.get_close_matches(name, names, 1, 0.8)
    hint = f"did you mean {close[0]!r}?" if close else f"its columns are {listed(names)}"
    raise UserError(f"{origin} has no column {name!r}; {hint}")


def column_names(header: Sequence[object], origin: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise UserError(f"{origin} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}")
    names = [str(cell).strip() or f"unnamed_{at + 1}" for at, cell in enumerate(header)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{origin} has two columns called {twice[0]!r}; rename one")
    return names


def listed(names: Collection[str], most: int = 8) -> str:
    shown = ", ".join(repr(name[:40]) for name in list(names)[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def numbered(prefix: str, start: int) -> Callable[[int], str]:
    return lambda row: f"{prefix} {start + row}"


def frame_chunks(frame: "pd.DataFrame") -> Iterator[Chunk]:
    """At least one chunk, so that a frame with no rows still has its columns checked."""
    origin = "the DataFrame"
    names = column_names(list(frame.columns), origin)
    for start in range(0, max(len(frame), 1), CHUNK_ROWS):
        part = frame if len(frame) <= CHUNK_ROWS else frame.iloc[start : start + CHUNK_ROWS]
        columns: dict[str, Callable[[], pa.Array]] = {
            name: partial(_from_series, series)
            for name, (_, series) in zip(names, part.items(), strict=True)
        }
        yield Chunk(columns, len(part), origin, numbered(f"{origin}, position", start))


def _from_series(series: "pd.Series") -> pa.Array:
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, or integers beyond 64 bits
        array = pa.array(series.astype(object).map(str, na_action="ignore"), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
