"""Encoded data sets on disk, found by their files' contents and their settings.

digests/    a file's hash, under its device, inode, size, mtime and ctime
requests/   settings as given, each naming the entry that they resolved to
encoded/    the entries; each is built in drafts/, under a lock, and published by rename
"""

import hashlib
import json
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from ctrbench.errors import UserError
from ctrbench.files import atomic, checksum, piece_checksum, write_json

log = logging.getLogger(__name__)
_MANIFEST = "manifest.json"
_KEY = "[0-9a-f]" * 32  # as a glob
_SETTLED_NS = 2e9  # a file written just now could be written again without its times moving


@dataclass(frozen=True)
class Entry:
    path: Path
    name: str
    source: str
    rows: int
    bytes: int
    built: datetime


def root() -> Path:
    return Path(os.environ.get("CTRBENCH_CACHE") or user_cache_path("ctrbench")).expanduser()


def entries() -> list[Entry]:
    """The cached data sets, oldest first."""
    found = []
    for path in root().glob(f"encoded/{_KEY}"):
        about = _manifest(path) or {"name": "(damaged)", "source": "", "rows": 0}
        with suppress(FileNotFoundError):  # cleared meanwhile
            size = sum(file.stat().st_size for file in path.iterdir())
            built = datetime.fromtimestamp(path.stat().st_mtime)
            found.append(Entry(path, about["name"], about["source"], about["rows"], size, built))
    return sorted(found, key=lambda entry: entry.built)


def clear() -> int:
    """Remove all that is not being built right now, and give the number of bytes freed.

    Only the cache's own folders are touched, and runs in progress keep the data they have mapped.
    """
    freed = sum(entry.bytes for entry in entries())
    with _writing():
        for folder in ("requests", "digests", "encoded"):
            for path in root().glob(f"{folder}/{_KEY}"):
                _remove(path)
        _remove_abandoned_drafts()
    return freed


def key(*content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


@cache
def code_version() -> str:
    """Part of every key, so that an entry is never older than the code that reads it."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def identity(file: Path) -> tuple[int, ...]:
    """Changes whenever the file does."""
    stat = file.stat()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def digest(file: Path) -> str:
    before = identity(file)
    note = root() / "digests" / key(before)
    with suppress(OSError, ValueError):
        if len(remembered := note.read_text()) == 64:
            return remembered
    settled = time.time_ns() - before[-1] > _SETTLED_NS
    found = checksum(file)
    if settled and identity(file) == before:
        with suppress(OSError):
            _write_note(note, found)
    return found


def find(request: str) -> tuple[Path, dict[str, Any]] | None:
    """The entry for a request and its manifest, if it is there and whole."""
    name = request
    with suppress(OSError, ValueError):
        name = (root() / "requests" / request).read_text()
    path = root() / "encoded" / name
    return (path, manifest) if (manifest := _manifest(path)) else None


@contextmanager
def drafting(request: str) -> Iterator[Path]:
    """An empty folder to build in, held by one process at a time and removed afterwards."""
    draft = root() / "drafts" / request
    with _writing():
        draft.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_drafts()
        lock = _lock(request)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            log.info("Waiting for another run that is encoding the same data")
            lock.acquire()
        try:
            _remove(draft)
            draft.mkdir()
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            lock.release()


def publish(draft: Path, request: str, name: str, manifest: dict[str, Any]) -> None:
    """Make the draft the entry `name`, and the answer to `request`."""
    write_json(draft / _MANIFEST, manifest | {"files": _stamps(draft)})
    path = root() / "encoded" / name
    path.parent.mkdir(exist_ok=True)
    with _lock("publish"):  # different requests can resolve to one entry
        if not _manifest(path):
            if path.exists():
                log.warning("The cached copy of this data was damaged, and has been rebuilt")
                _remove(path)
            draft.rename(path)
    _write_note(root() / "requests" / request, name)


def _manifest(path: Path) -> dict[str, Any] | None:
    """None unless every file is as it was when the entry was published."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        manifest = json.loads((path / _MANIFEST).read_bytes())
        if manifest["files"] == _stamps(path):
            return manifest
    return None


def _stamps(path: Path) -> dict[str, list[object]]:
    """Each file's size, time and first piece: hashing gigabytes would slow every run's start."""
    stats = {file: file.stat() for file in path.iterdir() if file.name != _MANIFEST}
    return {
        file.name: [stat.st_size, stat.st_mtime_ns, piece_checksum(file, 0).hex()]
        for file, stat in stats.items()
    }


def _lock(name: str) -> FileLock:
    return FileLock(root() / "locks" / name)


def _remove_abandoned_drafts() -> None:
    for draft in root().glob(f"drafts/{_KEY}"):
        with suppress(Timeout), _lock(draft.name).acquire(timeout=0):
            _remove(draft)


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _write_note(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as draft:
        draft.write_text(text)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"cannot write to the cache in {root()}: {error.strerror or error}; make room there "
            "(ctrbench cache clear), or set CTRBENCH_CACHE to another folder"
        ) from None
