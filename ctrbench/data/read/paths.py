"""Which files a path, a folder or a glob stands for."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ctrbench.errors import UserError

_HELD_OUT = re.compile(
    r"(?<![a-z])(hold|held)[\W_]?(out|back)|(^|/)(test|valid|validation|val)[./]"
)
_HELD_OUT_BESIDE_TRAINING = re.compile(
    r"(?<![a-z])(test|valid|eval|hold|held|out[\W_]?of|(val|dev|oot|oos|unseen)(set)?(?![a-z]))"
)


def absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())


def shards(path: str | Path) -> list[Path]:
    """The files in natural order (day_2 before day_10), without hidden ones such as `_SUCCESS`."""
    root = Path(absolute(path))
    if root.is_file():
        return [root]
    if root.is_dir():
        files = _visible(root)
    elif root.exists():
        raise UserError(f"{root} is a pipe or a device; save its rows to a file first")
    else:
        # The folders above the pattern may have brackets in their names.
        base = next(parent for parent in root.parents if parent.is_dir())
        found = glob.glob(str(root.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
        found_paths = [base / name for name in found if not Path(name).name.startswith("_")]
        files = [file for at in found_paths for file in (_visible(at) if at.is_dir() else [at])]
        if not files and not glob.has_magic(root.name):
            from ctrbench.data.download import SOURCES

            name = root.parent.name
            fix = f"run: ctrbench download {name}" if name in SOURCES else "check the path"
            raise UserError(f"{root} does not exist; {fix}")
    if not files:
        raise UserError(f"there are no files at {root}; check the path")
    return sorted(set(files), key=_natural)


def training_shards(path: str, held_out: Iterable[Path]) -> list[Path]:
    """A folder or glob may well cover files that are meant for validation and test."""
    named, found = {file.resolve() for file in held_out}, shards(path)
    files = [file for file in found if file.resolve() not in named] or found
    base = os.path.commonpath(files)
    names = {file: file.relative_to(base).as_posix().lower() for file in files}
    # Beside a training file, even a vague word names held-out rows.
    has_training = any(re.search(r"(?<![a-z])train", name) for name in names.values())
    pattern = _HELD_OUT_BESIDE_TRAINING if has_training else _HELD_OUT
    held = {
        f: m[0] for f, name in names.items() if "train" not in name and (m := pattern.search(name))
    }
    if 0 < len(held) < len(files):
        file, word = next(iter(held.items()))
        setting = "valid_path" if "val" in word or "dev" in word else "test_path"
        raise UserError(
            f"data.path takes in {file}, whose rows would be trained on; name it in "
            f"data.{setting}, or give data.path the training files alone"
        )
    return files


def _visible(folder: Path) -> list[Path]:
    return [
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(part[0] in "._" for part in file.relative_to(folder).parts)
    ]


def _natural(file: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(file)), str(file)
