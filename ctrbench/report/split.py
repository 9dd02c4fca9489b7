"""How a run's rows were split, in words."""

from typing import Any

from ctrbench.report import text

_METHODS = {"time": "by time", "random": "at random", "files": "as the files have it"}


def split_lines(split: dict[str, Any]) -> list[str]:
    """From result.json's `split`."""
    method = split["method"]
    head = "No row was held out" if method == "none" else f"Split {_METHODS[method]}"
    if split["own_files"] and len(split["own_files"]) < 2:
        head += f", with the {split['own_files'][0]} rows from their own files"
    head += f"; times in {split['time']!r}:" if split["ranges"] else "."
    ranges = [
        [f"  {name}", f"{first} to {last}"] for name, (first, last) in split["ranges"].items()
    ]
    return [head, *(text.aligned(ranges, left={0, 1}) if ranges else []), *split["notes"]]
