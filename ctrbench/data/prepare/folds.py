"""Dealing the training rows into the blocks from which statistics are counted."""

from collections.abc import Sequence

import numpy as np

from ctrbench.data.blocks import BLOCKS, Blocks
from ctrbench.data.cells import as_text, combined, keys
from ctrbench.data.chunks import Chunk
from ctrbench.data.prepare.holdout import Holdout
from ctrbench.data.prepare.splitting import TRAIN, VALID

_ROWS_COMPARED = 10_000


def training_blocks(
    holdout: Holdout, chunks: Sequence[Chunk], weights: np.ndarray | None
) -> Blocks:
    """Periods where held-out rows come later, and otherwise folds. An event's copies share one."""
    rows = np.flatnonzero(holdout.parts == TRAIN)
    labels = holdout.labels[rows]
    events = rows if holdout.events is None else holdout.events[rows]
    times = None
    if holdout.by_time and holdout.times is not None:
        times = np.nan_to_num(holdout.times.values[rows], nan=-np.inf)
    elif (
        (holdout.parts == VALID).any()
        and VALID not in holdout.wanted
        and _labels_are_mixed(labels)
        and _files_are_in_time_order(chunks, holdout.parts)
    ):
        times = events
    if times is None:
        numbers = (combined([events.astype(np.uint64)]) >> np.uint64(32)) % np.uint64(BLOCKS)
    else:
        starts = np.quantile(times, np.arange(1, BLOCKS) / BLOCKS, method="lower")
        numbers = np.searchsorted(starts, times, "right")
    counts = (
        np.ones(len(rows)) if weights is None else weights[rows] / weights[rows].mean(dtype=float)
    )
    counts = np.where(labels, counts, counts / holdout.settings.negative_rate)
    tallies = np.stack([counts, counts * labels], 1, dtype=np.float32, casting="same_kind")
    are_periods = times is not None
    is_ordered = are_periods or bool(holdout.settings.ordered_statistics)
    return Blocks(numbers.astype(np.uint8), tallies, is_ordered, are_periods)


def _labels_are_mixed(labels: np.ndarray) -> bool:
    """In a file that is sorted by label, a row's place would tell its label and not its time."""
    rates = np.array([part.mean() for part in np.array_split(labels, min(BLOCKS, len(labels)))])
    return all(shares.min() > shares.mean() / 4 for shares in (rates, 1 - rates))


def _files_are_in_time_order(chunks: Sequence[Chunk], parts: np.ndarray) -> bool:
    """Whether the validation rows share clearly more values with the last rows than with the first.

    Files that were split by time often keep no column that says so.
    """
    train, valid = np.flatnonzero(parts == TRAIN), np.flatnonzero(parts == VALID)
    size = min(_ROWS_COMPARED, len(train) // 4)
    picks = train[:size], train[len(train) - size :], valid[:: len(valid) // _ROWS_COMPARED + 1]
    starts = np.cumsum([0, *(chunk.rows for chunk in chunks)])

    def cells(name: str, rows: np.ndarray) -> np.ndarray:
        holder = np.searchsorted(starts, rows, "right") - 1
        found = [
            keys(as_text(chunks[at][name]))[rows[holder == at] - starts[at]]
            for at in np.unique(holder)
        ]
        return np.concatenate(found or [np.empty(0, np.uint64)])

    late = early = 0
    for name in chunks[0].columns:
        if chunks[0].sparse or all(name in chunk.columns for chunk in chunks):
            first, last, later = (cells(name, rows) for rows in picks)
            distinct = np.unique(later)
            in_first, in_last = np.isin(distinct, first), np.isin(distinct, last)
            late += int((in_last & ~in_first).sum())
            early += int((in_first & ~in_last).sum())
    return late - early > 4 * (late + early) ** 0.5
