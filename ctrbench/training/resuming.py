"""What must be as it was for a run to go on. A refusal leaves its folder as it is."""

from pathlib import Path

import numpy as np

from ctrbench.config.model import model_class
from ctrbench.data.chunks import listed
from ctrbench.data.dataset import Dataset
from ctrbench.data.encode.encoder import Encoder
from ctrbench.data.encode.field import Field
from ctrbench.errors import UserError
from ctrbench.runs import code
from ctrbench.runs.folder import RunFolder


def code_change(folder: RunFolder) -> str | None:
    """Why today's code cannot finish the run. One that has saved no step simply starts again."""
    result = folder.result
    # The first format has no record of its code. Its settings train today as they did then.
    if result["format"] == 1 or not folder.checkpoint.exists():
        return None
    return code.change(result.get("code") or {}, model_class(folder.config["model"]))


def check_folder(folder: RunFolder) -> None:
    if change := code_change(folder):
        raise _refusal(folder, change)
    folder.verify()


def check_parent(folder: RunFolder, parent: str | None) -> None:
    now = parent_fingerprint(parent)
    if now != folder.result.get("fingerprints", {}).get("parent", now):
        raise _refusal(folder, f"its parent {parent} has other weights now; put back that run")


def parent_fingerprint(parent: str | None) -> str | None:
    return None if parent is None else (run := RunFolder(parent)).checksum(run.weights)


def check_data(folder: RunFolder, dataset: Dataset) -> None:
    if dataset.fingerprint != folder.result.get("fingerprints", {}).get("data"):
        raise _refusal(folder, "the data has changed since it began; restore its files")
    if folder.has_encoder and (change := _encoder_change(folder.path, dataset.encoder)):
        raise _refusal(folder, change)


def _encoder_change(saved: Path, encoder: Encoder) -> str | None:
    then, now = ({f.name: f for f in each.fields} for each in (Encoder.load(saved), encoder))
    if changed := [name for name in then | now if not _is_same(then.get(name), now.get(name))]:
        return f"the data is now encoded otherwise in {listed(changed)}; restore its files"
    if list(then) != list(now):
        columns = list(dict.fromkeys(field.column for field in then.values()))
        return f"the order of the columns has changed; put it back to {listed(columns, 40)}"
    return None


def _is_same(then: Field | None, now: Field | None) -> bool:
    return (
        then is not None
        and now is not None
        and (then.saved_as, then.column, then.state) == (now.saved_as, now.column, now.state)
        and then.vocabulary == now.vocabulary
        and then.arrays.keys() == now.arrays.keys()
        and all(np.array_equal(a, now.arrays[n], equal_nan=True) for n, a in then.arrays.items())
    )


def _refusal(folder: RunFolder, cause_and_fix: str) -> UserError:
    return UserError(f"cannot resume {folder.path}: {cause_and_fix}, or start a new run")
