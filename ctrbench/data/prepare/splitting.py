"""Which rows train, validate and test. It never depends on a run's seed."""

import numpy as np

from ctrbench.errors import UserError

SPLITS = ("train", "valid", "test")
TRAIN, VALID, TEST, DROPPED = range(4)


def at_random(labels: np.ndarray, held_out: list[int]) -> np.ndarray:
    """Each held-out part takes a tenth of each class: the rows whose index draws lowest."""
    parts = np.full(len(labels), TRAIN, np.uint8)
    draws = _draws(len(labels), seed=2018)
    for label in (0, 1):
        in_class = labels == label
        own = draws[in_class]
        size = max(round(len(own) / 10), 1)
        if held_out and len(own) > size * len(held_out):
            ranks = [size * (at + 1) for at in range(len(held_out))]
            own.partition(ranks)
            for part, rank in reversed(list(zip(held_out, ranks, strict=True))):
                parts[in_class & (draws < own[rank])] = part
    return parts


def by_time(times: np.ndarray, held_out: list[int]) -> np.ndarray:
    """The latest tenths are held out. Rows of one moment stay together, so sizes are rough."""
    parts = np.full(len(times), TRAIN, np.uint8)
    ordered = np.sort(times)
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if len(starts) < len(held_out):
        raise UserError(
            f"data.time has {len(starts) + 1} distinct value(s), too few to split by; name a finer "
            "column, or drop data.time for a random split"
        )
    for at, part in enumerate(held_out):
        later = len(held_out) - at - 1
        candidates = starts[: len(starts) - later]
        best = np.abs(candidates - len(times) * (1 - (later + 1) / 10)).argmin()
        parts[times >= ordered[starts[best]]] = part
        starts = starts[best + 1 :]
    return parts


def drop_negatives(parts: np.ndarray, labels: np.ndarray, rate: float) -> None:
    """Keep about `rate` of the training rows that have no click."""
    if rate < 1:
        unlucky = _draws(len(parts), seed=2021 << 20) >= int(rate * 2**32)
        parts[(parts == TRAIN) & (labels == 0) & unlucky] = DROPPED


def _draws(rows: int, seed: int) -> np.ndarray:
    """A distinct pseudo-random uint32 per row index (MurmurHash3's finaliser).

    NumPy's generators may change between versions; a split may not.
    """
    bits = np.arange(rows, dtype=np.uint32)
    bits += np.uint32(seed)
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits ^= bits >> shift
        bits *= np.uint32(multiplier)
    return bits
