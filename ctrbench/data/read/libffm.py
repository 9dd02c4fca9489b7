"""libffm's `label field:feature:value …` and libfm's `label feature:value …`.

Each field becomes a column `field_N` of maps from feature to value. In libfm, a token's position
is its field.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ctrbench.data.cells import matches, shown
from ctrbench.data.chunks import Chunk, column_names, held
from ctrbench.data.read.lines import text_lines
from ctrbench.errors import UserError

_VALUE = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_LIBFFM, _LIBFM = rf"\d{{1,9}}:[^:\s]+:{_VALUE}", rf"[^:\s,]+:{_VALUE}"
_BLOCK_BYTES = 8 << 20


def looks_like_libffm(head: list[str]) -> bool:
    words = next(line for line in head if line.strip()).split()
    return bool(re.fullmatch(rf"{_VALUE}|{_LIBFFM}|{_LIBFM}", words[0])) and any(
        all(re.fullmatch(token, word) for word in words[1:] or [""]) for token in (_LIBFFM, _LIBFM)
    )


def libffm_chunks(path: Path, head: list[str], encoding: str, label: str) -> Iterator[Chunk]:
    first = next((line.split() for line in head if ":" in line), [""])
    labelled = ":" not in first[0]
    positions = len(first) - labelled if first[-1].count(":") == 1 else None
    for numbers, lines in _blocks(path, encoding):

        def place(row: int, numbers: np.ndarray = numbers) -> str:
            return f"{path}, line {numbers[row]}"

        words = pc.ascii_split_whitespace(pa.array(lines, pa.string()))
        columns = _fields(pc.list_slice(words, int(labelled)), positions, place)
        if labelled:
            columns[label] = pc.list_element(words, 0)
        yield Chunk(held(columns), len(lines), str(path), place, sparse=True)


def _blocks(path: Path, encoding: str) -> Iterator[tuple[np.ndarray, list[str]]]:
    numbers, lines, size = [], [], 0
    for number, line in enumerate(text_lines(path, encoding), 1):
        if line := line.strip():
            numbers.append(number)
            lines.append(line)
            if (size := size + len(line)) > _BLOCK_BYTES:
                yield np.array(numbers), lines
                numbers, lines, size = [], [], 0
    if lines:
        yield np.array(numbers), lines


def _fields(
    lines: pa.ListArray, positions: int | None, place: Callable[[int], str]
) -> dict[str, pa.Array]:
    """`positions` is the number of tokens on every line of a libfm file."""
    tokens, rows = lines.flatten(), pc.list_parent_indices(lines).to_numpy()
    if (bad := ~matches(tokens, f"^{_LIBFM if positions else _LIBFFM}$")).any():
        form = "feature:value" if positions else "field:feature:value"
        raise UserError(f"{place(rows[bad.argmax()])}: {shown(tokens, bad.argmax())} is not {form}")
    pieces = pc.split_pattern(tokens, ":")
    if positions:
        counts = np.bincount(rows, minlength=len(lines))
        if (bad := counts != positions).any():
            raise UserError(
                f"{place(int(bad.argmax()))}: {counts[bad.argmax()]} tokens where the first line "
                f"has {positions}; in libfm text a token's position is its field, so give every "
                "line the same number, or write field:feature:value"
            )
        fields = np.arange(len(rows)) % positions
    else:
        fields = pc.list_element(pieces, 0).cast(pa.int32()).to_numpy()
    features = pc.list_element(pieces, 0 if positions else 1)
    values = pc.list_element(pieces, 1 if positions else 2).cast(pa.float64())

    order = pc.sort_indices(pa.array(fields)).to_numpy()  # stable, and a counting sort
    starts = np.flatnonzero(np.diff(fields[order], prepend=-1))
    names = column_names([f"field_{field}" for field in fields[order[starts]]], place(0))
    columns = {}
    for name, picked in zip(names, np.split(order, starts)[1:], strict=True):
        offsets = np.cumsum(np.bincount(rows[picked] + 1, minlength=len(lines) + 1), dtype=np.int32)
        columns[name] = pa.MapArray.from_arrays(offsets, features.take(picked), values.take(picked))
    return columns
