"""How a text file is laid out: DuckDB finds the separator, and known names find the header."""

import csv
import io
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pyarrow as pa

from ctrbench.data.chunks import column_names, listed
from ctrbench.data.schema import MAX_COLUMNS, MAX_LINE_BYTES, DataSettings
from ctrbench.errors import UserError

_HEAD_LINES = 200
Record = tuple[int, int, list[str]]  # the first line, the last line and the cells


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None
    escape: str | None
    skip: int = 0  # lines above the first row
    names: tuple[str, ...] = ()

    def records(self, lines: Iterable[str]) -> Iterator[Record]:
        """The slow way to read, which knows line numbers. It skips the lines that Arrow skips."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        reader = csv.reader(
            islice(lines, self.skip, None),
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
        )
        last = self.skip
        for cells in reader:
            first, last = last + 1, self.skip + reader.line_num
            if cells and (len(cells) == len(self.names) or "".join(cells).strip()):
                yield first, last, cells


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    with io.TextIOWrapper(pa.input_stream(path), encoding, "surrogateescape", newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), ""), 1):
            try:
                size = len(line.encode())
            except UnicodeEncodeError:
                size = None
            if size is None or (number == 1 and "\0" in line):
                raise UserError(
                    f"{path}, line {number}: not {encoding} text; set data.encoding (utf-16, "
                    "cp1252, …), or unpack the file if it is an archive"
                )
            if size > MAX_LINE_BYTES:
                limit = f"{MAX_LINE_BYTES >> 20} MiB"
                raise UserError(f"{path}, line {number}: longer than the limit of {limit}")
            yield line.removeprefix("\ufeff") if number == 1 else line


def head_lines(path: Path, encoding: str) -> list[str]:
    head, size = [], 0
    for line in islice(text_lines(path, encoding), _HEAD_LINES):
        head.append(line)
        if (size := size + len(line)) > MAX_LINE_BYTES:
            break
    if not "".join(head).strip():
        raise UserError(f"{path} is empty")
    return head


def sniff(path: Path, head: list[str], settings: DataSettings, wanted: Collection[str]) -> Dialect:
    """`wanted` holds names that a header would have."""
    dialect, records, header = _locate(path, head, settings, wanted)
    if header is None:
        first = next((at for at, r in enumerate(records) if not _is_title(r[2], padded=False)), 0)
        rows = records[first:]
        skip, names = rows[0][0] - 1, list(settings.columns)
    else:
        rows, (_, skip, names) = records[header + 1 :], records[header]
        names = list(settings.columns) if settings.header and settings.columns else names
    widths = Counter(len(cells) for *_, cells in rows)
    width = max(widths if settings.pad_rows else dict(widths.most_common(1)), default=len(names))

    if settings.row_names:
        names = ["", *names]
    if header is None and max(widths) == len(names) - 1 and settings.label in names:
        names.remove(settings.label)  # as in Criteo's test.txt
    elif width == len(names) + 1 and not any(c[-1].strip() for *_, c in rows if len(c) == width):
        names.append("")  # every row ends with a separator
    elif width == len(names) - 1 and not names[-1].strip():
        names.pop()  # only the header does
    elif width == len(names) + 1 and header is not None and not settings.row_names:
        raise UserError(
            f"{path}, line {skip}: the header has {len(names)} names but the rows have {width} "
            "cells; if the first cell is a row number, set data.row_names=true"
        )
    return replace(dialect, skip=skip, names=tuple(column_names(names, str(path))))


def _locate(
    path: Path, head: list[str], settings: DataSettings, wanted: Collection[str]
) -> tuple[Dialect, list[Record], int | None]:
    """The punctuation, the head's records, and which of them is the header."""
    dialect = _punctuation(path, head, settings)
    name, records = next(iter(wanted)), list(dialect.records(head))
    header = _find_header(records, settings, wanted)
    if header is None and not settings.columns:
        # Lists in cells can outnumber the separators, but a header has none of them.
        line = next((line for line in head if name.casefold() in line.casefold()), head[0])
        separator = _punctuation(path, [line], settings).separator
        dialect = _punctuation(path, head, replace(settings, separator=separator))
        records = list(dialect.records(head))
        header = _find_header(records, settings, wanted)
    if not records:
        raise UserError(f"{path} has no rows")
    if header is None and not settings.columns:
        first = next((cells for *_, cells in records if len(cells) > 1), records[0][2])
        fix = "list the names in data.columns if it has no header"
        if len(first) == 1:
            fix = "name what separates its cells in data.separator"
        raise UserError(
            f"{path} has no column {name!r}: its first row is {listed(first)}. "
            f"Correct the name, or {fix}"
        )
    return dialect, records, header


def _punctuation(path: Path, head: list[str], settings: DataSettings) -> Dialect:
    separator = "\t" if settings.separator == "tab" else settings.separator
    sniffed, quote, escape = _ask_duckdb(head, separator)
    if not (separator := separator or sniffed):
        raise UserError(f"{path}: cannot tell its separator; name it in data.separator")
    # A quote may first appear below the head. Between tabs, though, one is usually plain text.
    quote = settings.quote or ('"' if separator != "\t" or quote == '"' else "none")
    if quote == "none":
        return Dialect(separator, None, None)
    return Dialect(separator, quote, "\\" if escape == "\\" else None)


def _ask_duckdb(head: list[str], separator: str | None) -> tuple[str, str, str]:
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={**offline}) as database:
        sample = Path(folder, "head.csv")
        # The sniffer slows down on very wide lines, of which a few tell it as much.
        count = max(10, 200_000 // max(map(len, head)))
        lines = (line.rstrip("\r\n")[: 4 * MAX_COLUMNS] + "\n" for line in head[:count])
        sample.write_text("".join(lines), encoding="utf-8")
        given = "" if separator is None else ", delim='{}'".format(separator.replace("'", "''"))
        # Ragged rows must not mislead it: they get their own message, with a line, later on.
        for leniency in ("null_padding=true", "ignore_errors=true, strict_mode=false"):
            try:
                options = f"all_varchar=true, comment='', {leniency}{given}"
                return database.sql(
                    "SELECT Delimiter, Quote, Escape FROM sniff_csv('{}', {})".format(
                        str(sample).replace("'", "''"), options
                    )
                ).fetchall()[0]
            except duckdb.Error:
                continue
    return "", "", ""


def _find_header(
    records: list[Record], settings: DataSettings, wanted: Collection[str]
) -> int | None:
    """The index of the header among the records."""
    if settings.header is False:
        return None
    first = next((at for at, r in enumerate(records) if not _is_title(r[2])), 0)
    if settings.header and settings.columns:
        return first
    # Where a file may have no header, one cell that equals a name is not proof enough.
    known = {name.casefold() for name in (*settings.columns, *wanted)}
    needed = 2 if settings.columns else 1
    for at in (*range(first, len(records)), *range(first)):
        cells = {cell.strip().casefold() for cell in records[at][2]}
        if at != first:  # a row whose label is "click" is no header for data.label=click
            cells -= {label.casefold() for label in (settings.positive or "", *settings.negative)}
        if len(known & cells) >= needed:
            # A header is never below a row as wide and as full as itself.
            width = sum(map(bool, records[at][2]))
            if at <= first + 1 or sum(map(bool, records[at - 1][2])) < width or width < 4:
                return at
    return None


def _is_title(cells: list[str], padded: bool = True) -> bool:
    """Words alone on a line, or if `padded`, before the empty cells that a spreadsheet adds."""
    alone = len(cells) == 1 or (padded and not "".join(cells[1:]).strip())
    return alone and any(map(str.isalpha, cells[0]))
