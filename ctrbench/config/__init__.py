"""From the command line and YAML files to typed, checked settings."""

from pathlib import Path

GROUPS = ("data", "model", "optimizer", "trainer", "experiment")
PACKAGED = Path(__file__).parents[1] / "conf"
OWN = Path("conf")
"""The user's configs, in the working folder. They add to the packaged ones and win over them."""
