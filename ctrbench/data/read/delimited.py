"""CSV and TSV, read by Arrow with every cell as text."""

import csv
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
from pyarrow import csv as arrow_csv

from ctrbench.config.schema import DataSettings
from ctrbench.data.cells import buffers, matches
from ctrbench.data.chunks import MAX_LINE_BYTES, Chunk, held
from ctrbench.data.read.dialect import Row
from ctrbench.data.read.header import Layout
from ctrbench.data.read.lines import text_lines
from ctrbench.errors import UserError

_BLOCK_BYTES = 2 * MAX_LINE_BYTES


class DelimitedFile:
    def __init__(self, path: Path, layout: Layout, settings: DataSettings) -> None:
        self.path, self.settings = path, settings
        self.dialect, self.skip_lines, self.names = layout.dialect, layout.skip_lines, layout.names

    def __iter__(self) -> Iterator[Chunk]:
        start = 0
        try:
            for arrays in self._padded() if self.settings.pad_rows else self._parsed():
                columns = held(dict(zip(self.names, arrays, strict=True)))
                chunk = Chunk(columns, len(arrays[0]), str(self.path), partial(self._place, start))
                if self.dialect.quote:
                    self._check_quotes(chunk)
                yield chunk
                start += chunk.rows
        except pa.ArrowInvalid:
            # Arrow counts rows, not lines, so the slow reader finds and names the fault.
            if sum(1 for _ in self._checked_rows()):
                raise

    def _parsed(self) -> Iterator[list[pa.Array]]:
        dialect = self.dialect
        with arrow_csv.open_csv(
            pa.input_stream(self.path),
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                skip_rows=self.skip_lines,
                column_names=self.names,
                encoding=self.settings.encoding,
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=bool(dialect.quote),
                invalid_row_handler=self._skip_if_blank,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
        ) as reader:
            for batch in reader:
                yield batch.columns

    def _skip_if_blank(self, row: arrow_csv.InvalidRow) -> str:
        return "error" if row.text.replace(self.dialect.separator, "").strip() else "skip"

    def _padded(self) -> Iterator[list[pa.Array]]:
        """Short rows are padded in Python, since Arrow can only refuse or drop them."""
        width = len(self.names)
        rows = (cells + [""] * (width - len(cells)) for *_, cells in self._checked_rows())
        while batch := list(islice(rows, 1_000_000 // width)):
            yield [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]

    def _checked_rows(self) -> Iterator[Row]:
        width, last = len(self.names), self.skip_lines
        lines = text_lines(self.path, self.settings.encoding)
        try:
            for row in self.dialect.rows(lines, self.skip_lines, width):
                first, last, cells = row
                if len(cells) > width or (len(cells) < width and not self.settings.pad_rows):
                    if last > first:
                        raise _open_quote(f"{self.path}, line {first}")
                    fix = "if rows leave out their last empty cells, set data.pad_rows=true"
                    if len(cells) > width:
                        fix = f"quote any cell that holds {self.dialect.separator!r}"
                    if first == 1 and self.settings.name != "table":
                        fix += f"; if it is not {self.settings.name} data, train with data=table"
                    raise UserError(
                        f"{self.path}, line {first}: {len(cells)} cell(s) where there should be "
                        f"{width}; correct the row, or {fix}"
                    )
                yield row
        except csv.Error:  # no line is too long, so a cell that is has taken in many lines
            raise _open_quote(f"{self.path}, line {last + 1}") from None

    def _place(self, start: int, row: int) -> str:
        found = next(islice(self._checked_rows(), start + row, None))
        return f"{self.path}, line {found.first_line}"

    def _check_quotes(self, chunk: Chunk) -> None:
        """A stray quote swallows the rows below it, and can leave the count of cells right."""
        separator = rf"\x{ord(self.dialect.separator):02x}"
        for name in chunk.columns:
            if b"\n" in buffers(chunk[name])[1].tobytes():
                count = min(len(chunk.columns) - 1, 500)  # RE2 limits repeats
                swallowed = matches(chunk[name], rf"\n([^{separator}]*{separator}){{{count}}}")
                if swallowed.any():
                    raise _open_quote(chunk.place(int(swallowed.argmax())))


def _open_quote(place: str) -> UserError:
    return UserError(
        f"{place}: a quote opens here and takes in the rows below; close it, or if quotes are "
        "plain text in this file, set data.quote=none"
    )
