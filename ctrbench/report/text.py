"""Numbers and tables as people read them."""

import textwrap
from collections.abc import Collection, Sequence

from rich.cells import cell_len, chop_cells

ABSENT = "-"
WIDTH = 100
METRIC_NAMES = {
    "auc": "AUC",
    "group_auc": "group AUC",
    "logloss": "logloss",
    "ne": "NE",
    "calibration": "calibration",
}


def decimal(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.4f}"


def count(value: float) -> str:
    """1234567 → 1.23M"""
    for unit in ("", "k", "M"):
        if value < 999.5:
            return f"{value:.3g}{unit}"
        value /= 1000
    return f"{value:.3g}B"


def duration(seconds: float) -> str:
    if seconds < 99.5:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(name: str) -> str:
    """Text from a file, without the control characters that would steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in name)


def listed(items: Sequence[str]) -> str:
    """a, b and c"""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def wrapped(words: str, lead: str = "") -> list[str]:
    """Lines within WIDTH, the first behind `lead` and the others indented as far."""
    room = WIDTH - len(lead)
    lines = textwrap.wrap(printable(words), room, break_on_hyphens=False)
    lines = [part for line in lines for part in chop_cells(line, room)]  # wide letters count twice
    return [(" " * len(lead) if index else lead) + line for index, line in enumerate(lines)]


def aligned(rows: Sequence[Sequence[str]], left: Collection[int]) -> list[str]:
    """A table's printable lines. Columns are flush right, except those numbered in `left`."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return cell + padding if index in left else padding + cell

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
