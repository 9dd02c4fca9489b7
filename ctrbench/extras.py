"""The optional parts, and how to install them."""

import shlex
import sys
from importlib import metadata


def not_installed(what: str, extra: str) -> str:
    """The message for a missing extra. It names the packages: ctrbench is on no registry."""
    requirements = (line.partition(";") for line in metadata.requires("ctrbench") or [])
    packages = [package.strip() for package, _, when in requirements if f'"{extra}"' in when]
    command = shlex.join([sys.executable, "-m", "pip", "install", *packages])
    return f"{what} needs the {extra} extra; install it with: {command}"
