"""Where a text file's rows begin, and what its columns are called.

A file may start with titles, and may have no header. The header is therefore recognised by its
names: `wanted` holds those that the caller expects, the most important first.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ctrbench.config.schema import DataSettings
from ctrbench.data.chunks import column_names, listed
from ctrbench.data.read.dialect import Dialect, Row, find_dialect
from ctrbench.errors import UserError


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    skip_lines: int  # the titles and the header
    names: list[str]


def find_layout(
    path: Path, head: list[str], settings: DataSettings, wanted: Collection[str]
) -> Layout:
    """The layout of a file whose first lines are `head`."""
    name = next(iter(wanted))
    dialect = find_dialect(path, head, settings.separator, settings.quote)
    rows = list(dialect.rows(head))
    header = _find_header(rows, settings, wanted)
    if header is None and not settings.columns:
        # The sniffer may have split at the commas or bars of lists in cells. A header holds no
        # lists, so take the separator from the line that looks like it, and search again.
        line = next((line for line in head if name.casefold() in line.casefold()), head[0])
        separator = find_dialect(path, [line], settings.separator, settings.quote).separator
        dialect = find_dialect(path, head, separator, settings.quote)
        rows = list(dialect.rows(head))
        header = _find_header(rows, settings, wanted)
    if not rows:
        raise UserError(f"{path} has no rows")

    if header is not None:
        skip_lines, body = header.last_line, rows[rows.index(header) + 1 :]
    elif settings.columns:
        # A word followed by empty cells may be a row of data here, so only lone words are titles.
        first = next((row for row in rows if len(row.cells) > 1 or not _is_title(row)), rows[0])
        skip_lines, body = first.first_line - 1, rows[rows.index(first) :]
    else:
        raise _no_such_column(path, name, rows)
    return Layout(dialect, skip_lines, _names(path, header, body, settings))


def _find_header(rows: list[Row], settings: DataSettings, wanted: Collection[str]) -> Row | None:
    if settings.header is False or not rows:
        return None
    top = next((at for at, row in enumerate(rows) if not _is_title(row)), 0)
    if settings.header and settings.columns:  # its names are to be replaced, so they may be any
        return rows[top]

    known = {name.casefold() for name in (*settings.columns, *wanted)}
    labels = {label.casefold() for label in (settings.positive or "", *settings.negative)}
    # With data.columns the file may have no header, and one cell can equal a name by chance.
    matches_needed = 2 if settings.columns else 1
    # Titles are tried last: the header of a file with one column looks like one.
    for at in (*range(top, len(rows)), *range(top)):
        cells = {cell.strip().casefold() for cell in rows[at].cells}
        if at != top:  # a row of data whose label is "click" is no header for data.label=click
            cells -= labels
        is_amid_data = at > top + 1 and _continues_table(rows[at], above=rows[at - 1])
        if len(known & cells) >= matches_needed and not is_amid_data:
            return rows[at]
    return None


def _is_title(row: Row) -> bool:
    """Words in the first cell, and nothing else but the empty cells that a spreadsheet adds."""
    first, *others = row.cells
    return any(map(str.isalpha, first)) and not "".join(others).strip()


def _continues_table(row: Row, above: Row) -> bool:
    """Notes above a header fill fewer cells than it does, unless the table is very narrow."""
    filled, filled_above = (sum(map(bool, each.cells)) for each in (row, above))
    return filled >= 4 and filled_above >= filled


def _names(path: Path, header: Row | None, body: list[Row], settings: DataSettings) -> list[str]:
    """The header's names or data.columns, made to fit the rows where the cause is plain."""
    is_renamed = settings.header and settings.columns
    names = list(settings.columns if header is None or is_renamed else header.cells)
    widths = Counter(len(row.cells) for row in body)
    if not widths:
        width = len(names)
    elif settings.pad_rows:
        width = max(widths)
    else:
        width = widths.most_common(1)[0][0]
    if settings.row_names:
        names.insert(0, "")

    last_cells = (row.cells[-1] for row in body if len(row.cells) == width)
    if header is None and max(widths) == len(names) - 1 and settings.label in names:
        names.remove(settings.label)  # rows without labels, as in Criteo's test.txt
    elif width == len(names) + 1 and not "".join(last_cells).strip():
        names.append("")  # each row ends with a separator, and the header does not
    elif width == len(names) - 1 and not names[-1].strip():
        names.pop()  # the header ends with a separator, and the rows do not
    elif width == len(names) + 1 and header is not None and not settings.row_names:
        raise UserError(
            f"{path}, line {header.last_line}: the header has {len(names)} names but the rows "
            f"have {width} cells; if the first cell is a row number, set data.row_names=true"
        )
    return column_names(names, str(path))


def _no_such_column(path: Path, name: str, rows: list[Row]) -> UserError:
    cells = next((row.cells for row in rows if len(row.cells) > 1), rows[0].cells)
    fix = "list the names in data.columns if it has no header"
    if len(cells) == 1:
        fix = "name what separates its cells in data.separator"
    return UserError(
        f"{path} has no column {name!r}: its first row is {listed(cells)}. "
        f"Correct the name, or {fix}"
    )
