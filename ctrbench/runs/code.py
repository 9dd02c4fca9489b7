"""What a run records of the code that it used, and how today's code differs from that.

Each is worked out once in a process: a file that is edited later is not what it has imported.
"""

import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ctrbench.runs import source

UNKNOWN = "unknown"  # the hash of a model whose run recorded none
_PACKAGE = Path(__file__).parents[1]
# The parts of ctrbench on which a run's numbers depend. Each packaged model has a hash of its own.
_COMPUTING = (
    *(f"{folder}/**/*.py" for folder in ("data", "kernels", "layers", "training")),
    *("arrays.py", "experiment.py", "metrics.py", "models/build.py"),
)
_GIT_SECONDS = 2


@cache
def record(model: type) -> dict[str, Any]:
    hashes = {"model": source.hash_of_class(model), "ctrbench": _own_version()}
    return hashes | _git(source.module_file(model.__module__))


def change(recorded: dict[str, Any], model: type) -> str | None:
    """What differs from the `recorded` code, and how to get that back. None if nothing does."""
    now, commit = record(model), str(recorded.get("commit") or "")[:12]
    if recorded.get("model") not in (now["model"], UNKNOWN):
        cause = f"the source of {model.__name__} has changed"
        cause += f" (code {recorded.get('model')} then, {now['model']} now)"
        if not commit:
            return f"{cause}; restore the earlier source"
        edits = " with the edits that were uncommitted then" if recorded.get("dirty") else ""
        return f"{cause}; check out commit {commit}{edits}"
    if (version := recorded.get("ctrbench")) != now["ctrbench"]:
        return f"it was run by ctrbench {version}, and this is {now['ctrbench']}; use that version"
    return None


@cache
def _own_version() -> str:
    files = [file for pattern in _COMPUTING for file in _PACKAGE.glob(pattern)]
    return f"{metadata.version('ctrbench')}+{source.hash_of_files(files)}"


def _git(file: Path | None) -> dict[str, Any]:
    """The commit of the repository that holds the model's file, and whether the tree differs."""
    if file and not source.is_installed(file):  # an environment may lie in an unrelated repository
        status = _git_lines(file.parent, "status", "--porcelain=v2", "--branch", "-uno")
        if status and (commit := status[0].removeprefix("# branch.oid ")).isalnum():
            edited = any(not line.startswith("#") for line in status)
            dirty = edited or not _git_lines(file.parent, "ls-files", "--", file.name)
            return {"commit": commit, "dirty": dirty}
    return {"commit": None, "dirty": None}


def _git_lines(folder: Path, *words: str) -> list[str]:
    command = ["git", "--no-optional-locks", "-C", str(folder), *words]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_GIT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return done.stdout.decode(errors="replace").splitlines()
