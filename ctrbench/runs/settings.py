"""A run's settings by dotted key, and those among them that do not change what it computes."""

from collections.abc import Iterator
from typing import Any

# Where the files lie does not matter: the fingerprints already compare their contents.
LOCATIONS = {"data.path", "data.valid_path", "data.test_path"}
# These change how long a run takes.
PLACEMENT = {"device", "trainer.threads", "trainer.memory_limit_gb"}
# A class or a parent run may move too: the run checks its source, and the parent's weights.
_EDITABLE = LOCATIONS | PLACEMENT | {"model._target_", "init_from"}


def dotted(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Settings under their keys on the command line, where `model.name` is `model`."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield (prefix[:-1] if prefix and key == "name" else f"{prefix}{key}"), value


def first_edit(recorded: dict[str, Any], config: dict[str, Any]) -> str | None:
    """Such as "trainer.epochs is 9, but the run was made with 3"."""
    then, now = dict(dotted(recorded)), dict(dotted(config))
    for key in then | now:
        if (old := then.get(key, "not set")) != (new := now.get(key, "not set")):
            has_moved = key in _EDITABLE and (key in PLACEMENT or (old and new))
            if not has_moved:
                return f"{key} is {new}, but the run was made with {old}"
    return None
