"""The rules by which rows are held out. None depends on a run's seed."""

from collections.abc import Mapping

import numpy as np

from ctrbench.data.prepare.row_keys import starts_of_runs

SPLITS = ("train", "valid", "test")
TRAIN, VALID, TEST, DROPPED = range(4)
Shares = Mapping[int, float]  # of the rows, for VALID and TEST or one of them, in that order


def at_random(labels: np.ndarray, shares: Shares) -> np.ndarray:
    """Each held-out part takes its share of each class: the rows whose index draws lowest."""
    parts = np.full(len(labels), TRAIN, np.uint8)
    draws = _draws(len(labels), seed=2018)
    for label in (0, 1):
        in_class = labels == label
        own = draws[in_class]
        ranks = np.cumsum([max(round(len(own) / (1 / share)), 1) for share in shares.values()])
        if shares and len(own) > ranks[-1]:
            own.partition(ranks)
            for part, rank in reversed(list(zip(shares, ranks, strict=True))):
                parts[in_class & (draws < own[rank])] = part
    return parts


def cut_offs(times: np.ndarray, shares: Shares) -> dict[int, float]:
    """The time at which each held-out part starts, as far as the times allow, the last part first.

    Rows of one moment stay together, so sizes are rough; but no part gets under half its share.
    """
    ordered, found = np.sort(times), {}
    starts, end, held = starts_of_runs(ordered)[1:], len(times), 0.0
    for part, share in reversed(list(shares.items())):
        held += share
        starts = starts[starts <= end - max(share * len(times) / 2, 1)]
        if len(starts):
            end = starts[np.abs(starts - len(times) * (1 - held)).argmin()]
            found[part] = float(ordered[end])
    return found


def halves(rows: int) -> np.ndarray:
    """VALID for about half of the rows, and TEST for the others."""
    return np.where(_draws(rows, seed=2019 << 20) < 2**31, VALID, TEST)


def picks(values: np.ndarray, count: int) -> np.ndarray:
    """So many of the values, from anywhere among them."""
    return values[_draws(count, seed=2020 << 20) % len(values)]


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
