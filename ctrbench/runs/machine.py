"""What a run records about the software and the machine under it."""

import itertools
import os
import platform
import re
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

_LIBRARIES = ("ctrbench", "torch", "numba", "numpy", "pyarrow")
_runs_in_process = itertools.count()


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


def hardware() -> dict[str, object]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": _linux_fact("cpuinfo", "model name") or platform.processor(),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
    }


def forget_earlier_peak() -> None:
    """Keep a sweep's earlier jobs out of this run's peak memory; only Linux offers that.

    A process's first run keeps its peak so far, which is that of encoding its own data.
    """
    if next(_runs_in_process):
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")


def peak_memory_mb() -> float:
    """The most resident memory held at one time, mapped files included."""
    if kibibytes := _linux_fact("self/status", "VmHWM"):
        peak = int(kibibytes.split()[0]) * 1024
    elif sys.platform == "win32":
        peak = psutil.Process().memory_info().peak_wset
    else:
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return round(peak / 1e6, 1)


def _linux_fact(file: str, name: str) -> str | None:
    with suppress(OSError):
        if found := re.search(rf"^{name}\s*:\s*(.+)$", Path("/proc", file).read_text(), re.M):
            return found[1]
    return None
