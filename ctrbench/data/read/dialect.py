"""How the cells of a text file are separated and quoted, as DuckDB's sniffer finds it."""

import csv
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ctrbench.data.chunks import MAX_COLUMNS, MAX_LINE_BYTES
from ctrbench.errors import UserError

_SAMPLE_CHARACTERS = 200_000
# Tried in turn. Both allow rows of the wrong width, which the reader refuses later, by line.
_SNIFFER_MODES = ("null_padding=true", "ignore_errors=true, strict_mode=false")


class Row(NamedTuple):
    """Lines count from 1. A row has several if a quoted cell holds a line break."""

    first_line: int
    last_line: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None = None
    escape: str | None = None

    def rows(self, lines: Iterable[str], skip_lines: int = 0, width: int = 0) -> Iterator[Row]:
        """Parse with Python, which is slower than Arrow but knows line numbers.

        So that both count the same rows, a blank one is kept only if it has `width` cells.
        """
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        reader = csv.reader(
            islice(lines, skip_lines, None),
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
        )
        last_line = skip_lines
        for cells in reader:
            first_line, last_line = last_line + 1, skip_lines + reader.line_num
            if cells and (len(cells) == width or "".join(cells).strip()):
                yield Row(first_line, last_line, cells)


def find_dialect(path: Path, lines: list[str], separator: str | None, quote: str | None) -> Dialect:
    """`separator` and `quote` are the user's settings; what they leave open is sniffed."""
    separator = "\t" if separator == "tab" else separator
    sniffed = _sniff(lines, separator)
    separator = separator or sniffed.separator
    if not separator:
        raise UserError(f"{path}: cannot tell its separator; name it in data.separator")
    # Quoting is assumed, since the first quoted cell may lie below these lines. Between tabs,
    # though, a quote is usually plain text, so there the sniffer must have seen a quoted cell.
    is_quoted = separator != "\t" or sniffed.quote == '"'
    quote = quote or ('"' if is_quoted else "none")
    if quote == "none":
        return Dialect(separator)
    return Dialect(separator, quote, "\\" if sniffed.escape == "\\" else None)


def _sniff(lines: list[str], separator: str | None) -> Dialect:
    """DuckDB's guess, with an empty separator if it has none."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    options = "all_varchar=true, comment=''"
    if separator is not None:
        options += f", delim={_sql_string(separator)}"
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={**offline}) as database:
        sample = Path(folder, "head.csv")
        sample.write_text(_sample(lines), encoding="utf-8")
        for mode in _SNIFFER_MODES:
            call = f"sniff_csv({_sql_string(str(sample))}, {options}, {mode})"
            try:
                (found,) = database.sql(f"SELECT Delimiter, Quote, Escape FROM {call}").fetchall()
            except duckdb.Error:
                continue
            return Dialect(*found)
    return Dialect(separator="")


def _sample(lines: list[str]) -> str:
    """The sniffer is slow on very wide lines, so it gets fewer of them, cut short."""
    count = max(10, _SAMPLE_CHARACTERS // max(map(len, lines)))
    return "".join(line.rstrip("\r\n")[: 4 * MAX_COLUMNS] + "\n" for line in lines[:count])


def _sql_string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
