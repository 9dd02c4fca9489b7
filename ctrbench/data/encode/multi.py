"""Fields with several tokens in a cell: separated text, lists, and maps from token to value."""

import logging
from copy import copy
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrbench.config.schema import MAX_CELL_VALUES
from ctrbench.data.cells import (
    LIST_SEPARATOR,
    BadCell,
    as_text,
    combined,
    is_list,
    list_items,
    matches,
)
from ctrbench.data.chunks import Chunk
from ctrbench.data.encode.categorical import CategoricalField, Tokens
from ctrbench.data.rows import Rows
from ctrbench.data.training_rows import TrainingRows
from ctrbench.features import UNKNOWN

log = logging.getLogger(__name__)


class MultiField(CategoricalField):
    """As many id columns as the longest cell needs. Padding has value 0."""

    saved_as = kind = "multi"
    follows = (*CategoricalField.follows, "pooling", "max_values")
    _has_warned = False

    @property
    def width(self) -> int:
        return self.state["width"]

    @property
    def has_values(self) -> bool:
        return self.width > 1 or self.state["valued"]

    def fit(self, rows: TrainingRows) -> None:
        if "separator" not in self.state:
            separator = self.settings.multi_separator or _guess_separator(rows.sample[self.column])
            self.state |= {"separator": separator, "width": 1, "valued": False}
        longest = 1
        # Held-out rows give no token, but they get room, so that none of their cells is cut.
        for chunk, *_ in rows.chunks:
            tokens, values = chunk.read(self.column, self._items)
            longest = max(longest, _longest(tokens))
            self.state["valued"] |= values is not None and bool((values != 1).any())
        width = max(self.width, min(longest, self.settings.max_values))
        self.state |= {"longest": longest, "width": width}
        super().fit(rows)

    def with_room(self, chunk: Chunk) -> Self:
        width = min(_longest(chunk.read(self.column, self.tokens)), self.settings.max_values)
        if width <= self.width:
            return self
        wider = copy(self)
        wider.state = self.state | {"width": width}
        return wider

    def findings(self) -> list[str]:
        if self.state.get("longest", 0) <= self.width:
            return []
        return [
            f"field {self.name!r} has cells of up to {self.state['longest']:,} values, and only "
            f"the last {self.width:,} of each count; raise data.max_values to keep more"
        ]

    def row_keys(self, chunk: Chunk) -> np.ndarray:
        """Of the cell's tokens together, in any order."""
        tokens, total = chunk.read(self.column, self.tokens), np.zeros(chunk.rows, np.uint64)
        np.add.at(total, np.asarray(tokens.rows), combined([tokens.keys]))
        return total

    def tokens(self, cells: pa.Array) -> Tokens:
        return self._items(cells)[0]

    def encode_cells(self, cells: pa.Array) -> Rows:
        tokens, given = self._items(cells)
        found, rows = self.look_up(tokens)[0], np.asarray(tokens.rows)
        lengths = np.bincount(rows, minlength=len(cells))
        counted = np.minimum(lengths, self.width)
        slots = np.arange(len(rows)) - (np.cumsum(lengths) - counted)[rows]
        kept = slots >= 0
        if not kept.all() and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s has cells of up to %d values; only the last %d of each count",
                *(self.name, lengths.max(), self.width),
            )
        if given is None:
            given = 1 / counted[rows] if self.settings.pooling == "mean" else np.ones(len(rows))

        ids = np.zeros((self.width, len(cells)), np.int32)
        values = np.zeros(ids.shape, np.float32)
        ids[0], values[0] = self.missing_id, 1
        ids[slots[kept], rows[kept]] = found[kept]
        values[slots[kept], rows[kept]] = given[kept]
        unseen = np.bincount(rows[found == UNKNOWN], minlength=len(cells)) > 0
        needed = self.has_values or (values != 1).any()
        return Rows(ids.T, values.T if needed else None, unseen=unseen, missing=lengths == 0)

    def _items(self, cells: pa.Array) -> tuple[Tokens, np.ndarray | None]:
        """The tokens that are not missing, and their values if the cells give any."""
        if is_list(cells):
            lengths, text, values = list_items(cells)
        else:
            lengths, text, values = list_items(_split(as_text(cells), self.state["separator"]))
        if lengths.max(initial=0) > MAX_CELL_VALUES:
            problem = f"holds {lengths.max():,} values; the limit is {MAX_CELL_VALUES:,} a cell"
            raise BadCell(lengths.argmax(), problem)
        rows, found = np.repeat(np.arange(len(cells)), lengths), self.keys(text)
        if values is not None and (bad := ~(np.abs(values) <= 1e30)).any():
            problem = f"gives a token the value {values[bad.argmax()]}; the limit is ±1e30"
            raise BadCell(rows[bad.argmax()], problem)
        filled = found != 0
        tokens = Tokens(text.filter(pa.array(filled)), found[filled], rows[filled])
        return tokens, None if values is None else values[filled]


def _longest(tokens: Tokens) -> int:
    return int(np.bincount(np.asarray(tokens.rows)).max(initial=1))


def _split(text: pa.StringArray, separator: str) -> pa.ListArray:
    if (bracketed := matches(text, r"^\s*\[.*\]\s*$")).any():  # ['a', 'b'], as pandas writes it
        text = pc.if_else(
            pa.array(bracketed), pc.replace_substring_regex(text, "[]['\"]", ""), text
        )
    return pc.split_pattern(text, separator)


def _guess_separator(cells: pa.Array) -> str:
    if is_list(cells):
        return LIST_SEPARATOR
    text = pc.utf8_trim_whitespace(as_text(cells))
    counts = {mark: pc.match_substring(text, mark).true_count for mark in "^|;, "}
    return max(counts, key=counts.__getitem__)  # on a tie the earlier, so ", " splits at the comma
