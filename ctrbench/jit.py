"""Compiling a function with numba, and keeping its machine code for the next process.

numba's own cache notices a change to the function's file only, although the code of all that the
function calls is compiled into it. So each module gets a cache folder named after its source, the
sources of all that it imports from this package, and the processor.
"""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numba
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from platformdirs import user_cache_path

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^ *(?:from|import) ctrbench([\w.]*)(?: import (\([^)]*\)|.*))?", re.M)
_KEPT = 8  # folders for each module: installations and processors may share one place
_config: Any = numba.config

log = logging.getLogger(__name__)


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` with a cache, and without the interpreter's lock. Takes njit's options."""
    if function is None:
        return partial(compiled, **options)
    folder = _cache_folder(function.__module__)
    # numba reads this setting as it wraps the function. Other people's functions keep their own.
    chosen, _config.CACHE_DIR = _config.CACHE_DIR, str(folder or "")
    try:
        return numba.njit(function, cache=folder is not None, nogil=True, **options)
    finally:
        _config.CACHE_DIR = chosen


@cache
def _cache_folder(module: str) -> Path | None:
    """In the first place that can be written to."""
    places = [_PACKAGE / "__pycache__" / "numba", user_cache_path("numba") / "ctrbench"]
    if _config.CACHE_DIR:
        places.insert(0, Path(_config.CACHE_DIR).absolute() / "ctrbench")
    key = _key(module)
    for place in places:
        folder = place / module / key
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            os.utime(folder)
            _remove_least_recently_used(folder.parent)
            return folder
    _warn_once()
    return None


def _key(module: str) -> str:
    sources: dict[Path, str] = {}
    names = [module.removeprefix("ctrbench")]
    while names:
        path = _PACKAGE.joinpath(*names.pop().split("."))
        for file in (path.with_suffix(".py"), path / "__init__.py"):
            if file not in sources and (source := _source(file)):
                sources[file] = source
                for parent, members in _IMPORT.findall(source):  # a member may be a module
                    names += [parent, *(f"{parent}.{m}" for m in re.findall(r"\w+", members))]
    processor = get_host_cpu_name(), sorted(get_host_cpu_features().items())
    return hashlib.sha256(repr((sorted(sources.items()), processor)).encode()).hexdigest()[:16]


@cache
def _source(file: Path) -> str | None:
    """Read once, since a file that is edited later is not what this process has imported."""
    return file.read_text(encoding="utf-8") if file.is_file() else None


def _remove_least_recently_used(parent: Path) -> None:
    with suppress(OSError):  # another process is doing the same
        for folder in sorted(parent.iterdir(), key=lambda folder: folder.stat().st_mtime)[:-_KEPT]:
            shutil.rmtree(folder, ignore_errors=True)


@cache
def _warn_once() -> None:
    log.warning(
        "Compiled code cannot be saved, so each run compiles it again; "
        "set NUMBA_CACHE_DIR to a writable folder."
    )
