"""Where a command may write its result."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile

from ctrbench.errors import UserError
from ctrbench.runs.folder import RunFolder

_RUN_FILES = ("*.json", "*.yaml", "*.safetensors", "*.arrow", "*.log", "predictions_*.parquet")


def writable(path: Path, run: RunFolder | None, inputs: Iterable[Path] = ()) -> Path:
    """The file to replace. Refuses one of the command's inputs, or of the run's own files."""
    path = path.expanduser()
    if path.exists():
        if not path.is_file():
            raise UserError(f"{path} is a folder or a device; name a file to write")
        own = [file for pattern in _RUN_FILES for file in run.path.glob(pattern)] if run else []
        if any(path.samefile(file) for file in (*inputs, *own)):
            raise UserError(f"writing {path} would overwrite an input; name another file")
    try:
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; name another file") from error
    return path.resolve()
