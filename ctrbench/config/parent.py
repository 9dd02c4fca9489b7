"""The data settings that a warm start takes over from its parent run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ctrbench.config.schema import ROLES, SYNTHETIC, DataSettings, Settings

# Roles come with the parent's encoder, and cut-off times belong to the parent's own rows.
_NOT_INHERITED = (*ROLES, "ignore", "valid_from", "test_from")
_PATHS = ("path", "valid_path", "test_path")


def with_parents_data(settings: Settings, typed: Mapping[str, Any]) -> DataSettings:
    """What the command line or a config sets stands. The rest is the parent's."""
    try:
        config = yaml.safe_load(Path(str(settings.init_from), "config.yaml").read_bytes())
        parent = DataSettings(**config["data"])
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return settings.data  # the run folder's own checks say what is wrong with it
    own = {key: value for key, value in settings.data if f"data.{key}" in typed}
    if "data" in typed or settings.data.name != "criteo":  # else it is only the default data set
        default = DataSettings()
        own |= {key: value for key, value in settings.data if value != getattr(default, key)}
    left_out = set(_NOT_INHERITED)
    if own.keys() & _PATHS:
        left_out |= set(_PATHS)
        parent = parent.replace(name=parent.name.replace(SYNTHETIC, "criteo"))
    else:
        left_out -= {"valid_from", "test_from"}
    for split in ("valid", "test"):
        if own.keys() & (keys := {f"{split}_{how}" for how in ("path", "from", "share")}):
            left_out |= keys
    inherited = {key: value for key, value in parent if key not in left_out}
    return DataSettings(**inherited | own)
