"""Cells of any type as text, and text as stable 64-bit keys.

A key stands for a cell wherever cells are compared. It is the same on every machine and in every
version: FNV-1a over the tidied UTF-8 bytes, then SplitMix64's finaliser. Key 0 is an empty cell.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

LIST_SEPARATOR = "^"


class BadCell(Exception):
    """A cell that cannot be read. The chunk that holds it adds the file, line and column."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = int(row)


def is_list(array: pa.Array) -> bool:
    return isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def as_text(array: pa.Array) -> pa.StringArray:
    """The cells as a text file would hold them: no nulls, and 260.0 as 260."""
    if array.type == pa.string():
        return array.fill_null("") if array.null_count else array
    if pa.types.is_dictionary(array.type):
        return as_text(array.dictionary_decode())
    if is_list(array):
        lengths, items, values = list_items(array)
        if values is not None:
            items = pc.binary_join_element_wise(items, as_text(pa.array(values)), ":")
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, items), LIST_SEPARATOR)
    if pa.types.is_floating(array.type):
        return as_text(_float_text(array))
    try:
        return as_text(array.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # raw bytes, structs
        return pa.array(["" if cell is None else str(cell) for cell in array.to_pylist()], "string")


def _float_text(array: pa.Array) -> pa.Array:
    floats = array.to_numpy(zero_copy_only=False)
    missing = np.isnan(floats)
    whole = (np.abs(floats) < np.float64(2**63)) & (floats == np.trunc(floats))
    text = pa.array(np.where(whole, floats, 0).astype(np.int64), mask=missing).cast(pa.string())
    plain = whole | missing
    return text if plain.all() else pc.if_else(pa.array(plain), text, array.cast(pa.string()))


def list_items(array: pa.Array) -> tuple[np.ndarray, pa.StringArray, np.ndarray | None]:
    """Each list's length, all their items, and for a map the value of each item."""
    values = None
    if pa.types.is_map(array.type):
        array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
        items, values = array.flatten().flatten()
        values = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    else:
        items = array.flatten()
    return pc.list_value_length(array).fill_null(0).to_numpy(), as_text(items), values


def buffers(text: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """The cells' bounds and bytes, without a copy."""
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    content = np.frombuffer(data or b"", np.uint8)
    bounds.flags.writeable = content.flags.writeable = False  # one compiled form for all
    return bounds, content


def keys(text: pa.StringArray, missing: Sequence[str] = ()) -> np.ndarray:
    """One key per cell; 0 for an empty cell and for each of `missing`."""
    result = np.empty(len(text), np.uint64)
    if len(text):
        _hash_cells(*buffers(text), result)
    for marker in missing:
        result[result == key_of(marker)] = 0
    return result


@lru_cache(maxsize=1 << 14)
def key_of(word: str) -> np.uint64:
    return keys(pa.array([word], pa.string()))[0]


def trimmed(array: pa.Array, missing: Sequence[str] = ()) -> pa.StringArray:
    """The cells as text without padding, and null where they are missing."""
    text = as_text(array)
    return pc.if_else(pa.array(keys(text, missing) != 0), pc.utf8_trim_whitespace(text), None)


def matches(text: pa.StringArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def shown(text: pa.Array, row: int) -> str:
    """A cell, quoted for a message."""
    cell = text[int(row)].as_py() or ""
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")


_TRUE, _FALSE = (int.from_bytes(word) for word in (b"true", b"false"))


@njit(cache=True, nogil=True)
def _hash_cells(bounds: np.ndarray, data: np.ndarray, out: np.ndarray) -> None:
    """Tidying makes the spellings that tools swap equal: " 7", "7.0" and "7"; "TRUE" and "true"."""
    for row in range(len(out)):
        start, end = np.int64(bounds[row]), np.int64(bounds[row + 1])
        while start < end and data[start] <= 32:
            start += 1
        while start < end and data[end - 1] <= 32:
            end -= 1
        if start == end:
            out[row] = 0
            continue

        if data[end - 1] == 48:  # digits, a point, then only zeros
            point = end - 1
            while point > start and data[point] == 48:
                point -= 1
            if data[point] == 46:
                digit = start + (data[start] == 45)
                while digit < point and 48 <= data[digit] <= 57:
                    digit += 1
                if digit == point > start:
                    end = point

        lower = np.uint8(0)
        if 4 <= end - start <= 5 and data[end - 1] | 32 == 101:
            word = 0
            for at in range(start, end):
                word = word << 8 | data[at] | 32
            if word in (_TRUE, _FALSE):
                lower = np.uint8(32)

        key = np.uint64(0xCBF29CE484222325)
        for byte in data[start:end]:
            key = (key ^ np.uint64(byte | lower)) * np.uint64(0x100000001B3)
        key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[row] = key ^ (key >> np.uint64(31))
