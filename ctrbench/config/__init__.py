"""From the command line and YAML files to typed, checked settings."""

from pathlib import Path

from ctrbench import conf

GROUPS = ("data", "model", "optimizer", "trainer", "experiment")
PACKAGED = Path(conf.__file__).parent
OWN = Path("conf")
"""The user's configs, in the working folder. They add to the packaged ones and win over them."""
