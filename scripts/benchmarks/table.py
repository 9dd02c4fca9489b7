"""Figures, and the rows that they make in the table."""

from dataclasses import dataclass

from ctrbench.runs.folder import RunFolder

OURS = "ctrbench"
HEAD = """\
| Workload | ctrbench | Compared with | Its result | Speed-up | Validation logloss \
| Peak memory, MB | Hardware limit reached | Rounds |
|:--|--:|:--|--:|--:|--:|--:|:--|--:|"""
NOTES = """\
A speed-up above 1 means that the ctrbench column is the faster. Of two values in a cell, the first
is ctrbench's; a dash was not measured. docs/speed.md gives the method."""


@dataclass
class Figure:
    value: float
    unit: str  # rows/s, or one of which less is better
    logloss: float | None = None
    memory_mb: float | None = None
    note: str = ""
    run: RunFolder | None = None

    @property
    def speed(self) -> float:
        return self.value if self.unit == "rows/s" else 1 / max(self.value, 1e-9)

    def __str__(self) -> str:
        number = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"{number} {self.unit}" + (f" ({self.note})" if self.note else "")


def print_rows(
    title: str, sides: dict[str, Figure | str], share: str = "", rounds: int | None = None
) -> None:
    """A row for each side but ours. A side that has no figure has the reason in its place."""
    ours = sides[OURS]
    others = {name: side for name, side in sides.items() if name != OURS}
    for name, other in (others or {"": ""}).items():
        pair = [ours, other] if name else [ours]
        measured = isinstance(ours, Figure) and isinstance(other, Figure)
        cells = [
            *(title, ours, name, other),
            f"{ours.speed / other.speed:.2f}×" if measured else "",
            *(_pair(pair, "logloss", ".4f"), _pair(pair, "memory_mb", ",.0f"), share),
            rounds or "",
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        title = share = ""


def _pair(sides: list[Figure | str], fact: str, form: str) -> str:
    values = [getattr(side, fact, None) for side in sides]
    return " / ".join(format(value, form) if value else "–" for value in values) * any(values)
