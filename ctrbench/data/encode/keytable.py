"""A hash table from cell keys to positive integers, for counting tokens and for finding their ids.

Arrow's own tables are rebuilt by every call, which a vocabulary of millions cannot afford.
"""

import numpy as np
from numba import njit

from ctrbench.jit import compiled

_NONE = np.uint64(0)  # compared with a plain 0, a uint64 would first become a float


class KeyTable:
    """Open addressing with linear probing. A slot is a key and its number; key 0 is a free slot."""

    def __init__(self) -> None:
        self._slots = np.zeros((16, 2), np.uint64)
        self._used = 0

    def __len__(self) -> int:
        return self._used

    def add(self, keys: np.ndarray, amounts: np.ndarray, threshold: int = 0) -> np.ndarray:
        """Add each amount to its key's number. Gives the places where one rose to `threshold`."""
        self._make_room(len(keys))
        reached = np.empty(len(keys), np.int64)
        amounts = amounts.astype(np.uint64)
        new, count = _add(self._slots, keys, amounts, np.uint64(threshold), reached)
        self._used += new
        return reached[:count]

    def number(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number as int32. One that is new gets the next, from 1. No key may be 0."""
        self._make_room(len(keys))
        numbers = np.empty(len(keys), np.int32)
        self._used = _number(self._slots, keys, self._used, numbers)
        return numbers

    def keys(self) -> np.ndarray:
        """In the order in which `number` met them."""
        ordered = np.empty(self._used + 1, np.uint64)
        ordered[self._slots[:, 1]] = self._slots[:, 0]
        return ordered[1:]

    def get(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number as int32, or 0."""
        numbers = np.empty(len(keys), np.int32)
        _get(self._slots, keys, numbers)
        return numbers

    def _make_room(self, more: int) -> None:
        needed = (self._used + more) * 3 // 2
        if needed > len(self._slots):
            larger = np.zeros((1 << needed.bit_length(), 2), np.uint64)
            _move(self._slots, larger)
            self._slots = larger


@njit(inline="always")
def _find(slots: np.ndarray, key: np.uint64) -> np.uint64:
    last = np.uint64(len(slots) - 1)
    # Hashed buckets are small consecutive keys, which would otherwise form one long run.
    slot = (key * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & last
    while slots[slot, 0] != key and slots[slot, 0] != _NONE:
        slot = (slot + np.uint64(1)) & last
    return slot


@compiled
def _add(
    slots: np.ndarray,
    keys: np.ndarray,
    amounts: np.ndarray,
    threshold: np.uint64,
    reached: np.ndarray,
) -> tuple[int, int]:
    new = count = 0
    for place, key in enumerate(keys):
        if key != _NONE and amounts[place] != _NONE:
            slot = _find(slots, key)
            new += slots[slot, 0] == _NONE
            slots[slot, 0] = key
            slots[slot, 1] += amounts[place]
            reached[count] = place
            count += slots[slot, 1] == threshold
    return new, count


@compiled
def _number(slots: np.ndarray, keys: np.ndarray, used: int, numbers: np.ndarray) -> int:
    for place, key in enumerate(keys):
        slot = _find(slots, key)
        if slots[slot, 0] == _NONE:
            used += 1
            slots[slot, 0], slots[slot, 1] = key, used
        numbers[place] = slots[slot, 1]
    return used


@compiled
def _move(slots: np.ndarray, larger: np.ndarray) -> None:
    for old in range(len(slots)):
        if slots[old, 0] != _NONE:
            slot = _find(larger, slots[old, 0])
            larger[slot, 0], larger[slot, 1] = slots[old, 0], slots[old, 1]


@compiled
def _get(slots: np.ndarray, keys: np.ndarray, numbers: np.ndarray) -> None:
    for place, key in enumerate(keys):
        numbers[place] = slots[_find(slots, key), 1]
