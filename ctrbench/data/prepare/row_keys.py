"""A 64-bit key for each row: the sum of its cells' keys, so that a column can be taken out."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctrbench.data.cells import as_text, key_of, keys
from ctrbench.data.chunks import UNNAMED, Chunk
from ctrbench.data.threads import threaded_map


def chunk_keys(chunk: Chunk, names: Iterable[str]) -> np.ndarray:
    """From those of `names`, in lower case, that the chunk has. Their order does not count."""
    total, wanted = np.zeros(chunk.rows, np.uint64), set(names)
    for name in chunk.columns:
        if name.casefold() in wanted:
            found = keys(as_text(chunk[name]))
            found *= key_of(name.casefold()) | np.uint64(1)
            total += found
    return total


def keyed_columns(chunk: Chunk, label: str) -> list[str]:
    names = (name.casefold() for name in chunk.columns if not UNNAMED.fullmatch(name))
    return [name for name in names if name != label.casefold()]


@dataclass
class RowKeys:
    chunks: Sequence[Chunk]
    label: str
    whole: np.ndarray  # of all the `columns`

    @cached_property
    def columns(self) -> list[str]:
        every = (name for chunk in self.chunks for name in keyed_columns(chunk, self.label))
        return list(dict.fromkeys(every))

    def of(self, names: Collection[str]) -> np.ndarray:
        each = map if len(self.chunks) < 8 else threaded_map
        return np.concatenate(list(each(lambda chunk: chunk_keys(chunk, names), self.chunks)))

    def without(self, names: Collection[str]) -> np.ndarray:
        return self.whole - self.of(names) if names else self.whole


def starts_of_runs(ordered: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])


def repeated_share(keys: np.ndarray) -> float:
    """The share of the keys that equal an earlier one."""
    ordered = np.sort(keys)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1])) / max(len(keys), 1)


def places_in(ordered: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `keys` the sorted array holds, and where."""
    if not len(ordered):
        return np.zeros(len(keys), bool), np.zeros(len(keys), np.int64)
    order = np.argsort(keys)  # a search in order stays in the processor's cache
    places = np.empty(len(keys), np.int64)
    places[order] = np.searchsorted(ordered[:-1], keys[order])
    return ordered[places] == keys, places
