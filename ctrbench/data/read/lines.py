"""The lines of a text file, which may be compressed."""

import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from ctrbench.data.chunks import MAX_LINE_BYTES
from ctrbench.errors import UserError

_HEAD_LINES = 200


def text_lines(path: Path, encoding: str) -> Iterator[str]:
    """Each line with its line end, and without a byte-order mark."""
    # Bad bytes pass as surrogates, since a decoding error would name a block and not a line.
    with io.TextIOWrapper(pa.input_stream(path), encoding, "surrogateescape", newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), ""), 1):
            try:
                size = len(line.encode())
            except UnicodeEncodeError:
                raise _not_text(path, number, encoding) from None
            if number == 1 and "\0" in line:  # UTF-16 and archives can pass for valid UTF-8
                raise _not_text(path, number, encoding)
            if size > MAX_LINE_BYTES:
                limit = f"{MAX_LINE_BYTES >> 20} MiB"
                raise UserError(f"{path}, line {number}: longer than the limit of {limit}")
            yield line.removeprefix("\ufeff") if number == 1 else line


def head_lines(path: Path, encoding: str) -> list[str]:
    """The first lines, from which the file's format is told."""
    head, size = [], 0
    for line in islice(text_lines(path, encoding), _HEAD_LINES):
        head.append(line)
        size += len(line)
        if size > MAX_LINE_BYTES:
            break
    if not "".join(head).strip():
        raise UserError(f"{path} is empty")
    return head


def _not_text(path: Path, line: int, encoding: str) -> UserError:
    return UserError(
        f"{path}, line {line}: not {encoding} text; set data.encoding (utf-16, cp1252, …), or "
        "unpack the file if it is an archive"
    )
