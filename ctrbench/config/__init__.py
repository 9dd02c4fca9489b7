"""From the command line and YAML files to typed, checked settings."""

from pathlib import Path
from typing import NamedTuple

GROUPS = ("data", "model", "optimizer", "trainer", "experiment")
PACKAGED = Path(__file__).parents[1] / "conf"
OWN = Path("conf")
"""The user's configs, in the working folder. They add to the packaged ones and win over them."""


class Places(NamedTuple):
    """Where the command line says that configs lie."""

    own: Path = OWN  # --config-path
    added: Path | None = None  # --config-dir
    name: str = "config"  # --config-name
