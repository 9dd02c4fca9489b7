"""Cells of any type as text, and text as stable 64-bit keys.

A key stands for a cell wherever cells are compared. It is the same on every machine and in every
version: inference/encoding.md defines it. `_mix` is SplitMix64's finaliser. An empty cell is 0.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from ctrbench.arrays import to_arrow
from ctrbench.jit import compiled

LIST_SEPARATOR = "^"
Row = int | np.integer


class BadCell(Exception):
    """A cell that cannot be read. The chunk that holds it adds the file, line and column."""

    def __init__(self, row: Row, problem: str) -> None:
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
    """Each list's length, all their items, and for a map to numbers the value of each item."""
    values = None
    if pa.types.is_map(array.type):
        array = array.cast(pa.list_(pa.struct([array.type.key_field, array.type.item_field])))
        items, values = array.flatten().flatten()
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
            values = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        else:
            items, values = pc.binary_join_element_wise(as_text(items), as_text(values), "="), None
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
    content = word.encode()
    bounds = pa.py_buffer(np.array([0, len(content)], np.int32))
    return keys(pa.StringArray.from_buffers(1, bounds, pa.py_buffer(content)))[0]


def combined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """One key, never 0, for each row's keys in this order."""
    result = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        _combine(result, part)
    return result


def take(array: pa.Array, rows: np.ndarray) -> pa.Array:
    return array.take(to_arrow(rows))


def trimmed(array: pa.Array, missing: Sequence[str] = ()) -> pa.StringArray:
    """The cells as text without padding, and null where they are missing."""
    text = as_text(array)
    return pc.if_else(pa.array(keys(text, missing) != 0), pc.utf8_trim_whitespace(text), None)


def matches(text: pa.StringArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def shown(text: pa.Array, row: Row) -> str:
    """A cell, quoted for a message."""
    cell = text[int(row)].as_py() or ""
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")


_ZERO, _NINE, _POINT, _MINUS = b"09.-"
_TRUE, _FALSE = (np.uint64(int.from_bytes(word, "little")) for word in (b"true", b"false"))
_LOWER_CASE = np.uint64(0x2020202020202020)


@compiled
def _hash_cells(bounds: np.ndarray, data: np.ndarray, out: np.ndarray) -> None:
    """Tidying makes the spellings that tools swap equal: " 7", "7.0" and "7"; "TRUE" and "true"."""
    for row in range(len(out)):
        start, end = np.int64(bounds[row]), np.int64(bounds[row + 1])
        while start < end and _at(data, start) <= 32:
            start += 1
        while start < end and _at(data, end - 1) <= 32:
            end -= 1
        if end - start > 2 and _at(data, end - 1) == _ZERO:
            point = end - 2
            while point > start and _at(data, point) == _ZERO:
                point -= 1
            if _at(data, point) == _POINT:
                digit = first = start + (_at(data, start) == _MINUS)
                while _ZERO <= _at(data, digit) <= _NINE:
                    digit += 1
                if first < digit == point:
                    end = point

        length = end - start
        key = _mix(np.uint64(length))
        while end - start >= 8:
            word = np.uint64(0)
            for at in range(8):  # compiles to one load
                word |= np.uint64(_at(data, start + at)) << np.uint64(8 * at)
            key = _mix(key ^ word)
            start += 8
        if start < end:
            word = np.uint64(0)
            for at in range(end - start):
                word |= np.uint64(_at(data, start + at)) << np.uint64(8 * at)
            lower = word | _LOWER_CASE >> np.uint64(64 - 8 * (end - start))
            key = _mix(key ^ (lower if length <= 5 and lower in (_TRUE, _FALSE) else word))
        out[row] = key


@compiled
def _combine(result: np.ndarray, part: np.ndarray) -> None:
    for row in range(len(result)):
        result[row] = _mix(result[row] + part[row]) | np.uint64(1)


@njit(inline="always")
def _at(data: np.ndarray, index: Row) -> int:
    return data[np.uint64(index)]  # a signed index would be checked for wrapping around


@njit(inline="always")
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
