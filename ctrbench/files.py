"""Files that appear whole or not at all, their checksums, and forcing them to the disk."""

import hashlib
import json
import os
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

_PIECE_BYTES = 16 << 20  # content is hashed in pieces, on all cores
_READ_BYTES = 1 << 18


@contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[Path]:
    """Give a draft path to write to, which replaces `path` only if the block succeeds.

    A `durable` file is whole after a power cut too.
    """
    draft = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield draft
        if durable:
            sync(draft)
        draft.replace(path)
        if durable:
            sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, content: object, durable: bool = False) -> None:
    with atomic(path, durable) as draft:
        text = json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False)
        draft.write_text(text + "\n", encoding="utf-8")


def sync(path: Path) -> None:
    """Force a file's content, or a folder's list of names, to the disk."""
    # Windows and some network file systems cannot do it for a folder.
    with suppress(OSError if path.is_dir() else PermissionError):
        descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def checksum(file: Path) -> str:
    """The SHA-256 of its pieces' SHA-256."""
    return _of_pieces(partial(piece_checksum, file), file.stat().st_size)


def memory_checksum(data: memoryview) -> str:
    return _of_pieces(lambda at: hashlib.sha256(data[at : at + _PIECE_BYTES]).digest(), len(data))


def piece_checksum(file: Path, start: int) -> bytes:
    piece = hashlib.sha256()
    with file.open("rb") as content:
        content.seek(start)
        for _ in range(_PIECE_BYTES // _READ_BYTES):
            piece.update(content.read(_READ_BYTES))
    return piece.digest()


def _of_pieces(hashed: Callable[[int], bytes], size: int) -> str:
    starts = range(0, size, _PIECE_BYTES)
    with ThreadPoolExecutor() as pool:
        pieces = pool.map(hashed, starts) if len(starts) > 1 else map(hashed, starts)
        return hashlib.sha256(b"".join(pieces)).hexdigest()
