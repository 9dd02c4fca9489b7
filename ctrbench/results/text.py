"""Numbers and tables as people read them."""

from collections.abc import Collection, Sequence

from rich.cells import cell_len

ABSENT = "-"


def decimal(value: float | None, sign: str = "") -> str:
    return ABSENT if value is None else f"{value:{sign}.4f}"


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


def aligned(rows: Sequence[Sequence[str]], left: Collection[int]) -> list[str]:
    """Lines with the cells in columns, flush right but for those whose index is in `left`."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - cell_len(cell))
        return cell + padding if index in left else padding + cell

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
