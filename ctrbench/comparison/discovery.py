"""Finding runs, and reading what a comparison needs of each."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from ctrbench.comparison.statistics import METRICS
from ctrbench.errors import UserError
from ctrbench.runs.folder import RESULT, RunFolder
from ctrbench.runs.settings import dotted
from ctrbench.runs.shortcomings import worse_than_constant

MEASURES = tuple(f"{split}_{metric}" for split in ("valid", "test") for metric in METRICS)
# The code counts as two more settings: the hash of the model's source, and ctrbench's version.
CODE, VERSION = "code", "version"


@dataclass
class Run:
    folder: RunFolder
    status: str  # as in result.json, or `unreadable`, or `refit` for a finished one without scores
    error: str | None = None
    data: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    # The rest is known of finished runs only.
    seed: int = 0
    started: float = 0
    settings: dict[str, Any] = field(default_factory=dict)  # by dotted key, without the seed
    # For a setting, the other keys by which users can give it, with their values in this run.
    shorthands: dict[str, dict[str, Any]] = field(default_factory=dict)
    fingerprints: tuple[str, str] = ("", "")  # of the data, and of the test rows
    commit: str = ""
    worse_than_constant: bool = False
    still_improving: bool = False
    is_ensemble: bool = False
    test_rows: int = 0
    measures: dict[str, float | None] = field(default_factory=dict)


def find_runs(paths: Iterable[Path]) -> list[Run]:
    """Every run at or below `paths`, each once."""
    seen: set[Path] = set()
    runs = []
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist; name a run, a sweep or a folder of them")
        start = path.parent if path.name == RESULT else path
        runs += [read_run(RunFolder(folder)) for folder in _run_folders(start, seen)]
    return runs


def _run_folders(start: Path, seen: set[Path]) -> Iterator[Path]:
    errors: list[OSError] = []
    for name, folders, files in os.walk(start, onerror=errors.append, followlinks=True):
        folder, below = Path(name), sorted(name for name in folders if not name.startswith("."))
        folders.clear()
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        if RESULT in files or {"config.yaml", "run.log"} <= set(files):
            yield folder
        folders += below
    # A folder that we may not open could be a run, so it is listed as unreadable.
    yield from (Path(error.filename) for error in errors if isinstance(error, PermissionError))


def read_run(folder: RunFolder) -> Run:
    try:
        return _read(folder)
    except UserError as error:
        cause = str(error).removeprefix(str(folder.path)).lstrip(os.sep + " ")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"{RESULT} is incomplete ({type(error).__name__}: {error})"
    return Run(folder, "unreadable", cause)


def _read(folder: RunFolder) -> Run:
    result = folder.result
    overrides = {key.lstrip("+~"): value for key, value in (result.get("overrides") or {}).items()}
    error = str(result["error"]) if result.get("error") else None
    run = Run(folder, result["status"], error, str(result["data"]), overrides)
    if run.status == "done" and "refit" in result:
        run.status = "refit"
        run.error = (
            f"trained on all rows, so it has no held-out score; see {result['refit']['run']}"
        )
    if run.status != "done":
        return run
    metrics = result["metrics"]
    run.seed = int(result["seed"])
    run.started = datetime.fromisoformat(result["started"]).timestamp()
    run.settings = {key: value for key, value in dotted(folder.config) if key != "seed"}
    if "ensemble" in result:  # its weights were fitted, so they are no setting
        run.is_ensemble, run.settings["model.members"] = True, str(result["ensemble"]["recipe"])
    code = result["code"]
    run.settings |= {CODE: str(code["model"]), VERSION: str(code["ctrbench"])}
    if code["commit"]:
        run.commit = code["commit"][:8] + (" with uncommitted edits" if code["dirty"] else "")
    run.shorthands = {key: dict(values) for key, values in result["shorthands"].items()}
    run.fingerprints = (str(result["fingerprints"]["data"]), str(result["fingerprints"]["test"]))
    run.test_rows = int(metrics["test"]["rows"])
    for split in ("valid", "test"):
        auc = metrics[split]["auc"]
        run.measures[f"{split}_auc"] = None if auc is None else float(auc)
        run.measures[f"{split}_logloss"] = float(metrics[split]["logloss"])
    run.measures["parameters"] = float(result["parameters"])
    run.measures["train_s"] = float(result["timing"]["train_s"])
    run.worse_than_constant = bool(worse_than_constant(result))
    run.still_improving = bool(result.get("last_gain"))
    return run
