"""How a run was trained. An ensemble keeps its members' recipes in place of their folders."""

from typing import Any

from ctrbench.runs.folder import RunFolder

Recipe = dict[str, Any]

REPEATED = ("run", "fingerprints", "best_epoch", "rates")  # what a refit records of its source
_KEPT = ("overrides", "code", "fingerprints", "best_epoch", "timing", "train_rows")


def recipes(folder: RunFolder) -> list[Recipe]:
    """A finished run's own, or one for each member of an ensemble, in order."""
    result = folder.result
    if "members" in result:
        return result["members"]
    own: Recipe = {"run": str(folder.path.resolve()), "checksum": folder.checksum(folder.weights)}
    own |= {"settings": folder.config, **{key: result.get(key) for key in _KEPT}}
    return [own | {"rates": [[entry["epoch"], entry["lr"]] for entry in folder.history]}]
