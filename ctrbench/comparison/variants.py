"""Runs that differ only in their seed form one variant."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import yaml

from ctrbench.comparison.discovery import Run
from ctrbench.comparison.statistics import Difference
from ctrbench.runs.settings import LOCATIONS, PLACEMENT


@dataclass
class Variant:
    values: dict[str, Any]  # of its settings and their shorthands, by dotted key
    shorthands: dict[str, dict[str, Any]]  # as in Run
    runs: list[Run]  # one for each seed, in their order
    reruns: list[Run]  # earlier runs of those seeds
    label: str = ""
    differences: dict[str, Difference] = field(default_factory=dict)  # by metric
    verdict: str = "unknown"

    @property
    def seeds(self) -> list[int]:
        return [run.seed for run in self.runs]

    def mean(self, measure: str) -> float | None:
        return fmean(found) if (found := self.by_seed(measure)) else None

    def spread(self, measure: str) -> float | None:
        """The standard deviation over seeds."""
        return stdev(found) if len(found := self.by_seed(measure)) > 1 else None

    def by_seed(self, measure: str) -> list[float]:
        return [value for run in self.runs if (value := run.measures[measure]) is not None]

    def matches(self, wanted: str) -> bool:
        """Whether `wanted` is one of its run folders, its model, or pairs such as `embed_dim=8`."""
        if any(Path(wanted).resolve() == r.folder.path.resolve() for r in self.runs + self.reruns):
            return True
        if "=" not in wanted:
            return wanted == self.values.get("model")
        # A comma or a space starts a new pair only before `key=`, since lists hold commas too.
        pairs = (pair.partition("=") for pair in re.split(r"[,\s]+(?=[\w.]+=)", wanted.strip()))
        return all(self._has(name, text) for name, _, text in pairs)

    def _has(self, name: str, text: str) -> bool:
        return any(
            f".{key}".endswith(f".{name}") and (written(value) == text or value == _parsed(text))
            for key, value in self.values.items()
        )


def group_seeds(runs: Sequence[Run]) -> list[Variant]:
    """The variants among finished runs on one data set."""
    ignored = LOCATIONS | {key for key in PLACEMENT if not _varied_by_user(key, runs)}
    by_settings = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.started):
        counted = ((key, value) for key, value in run.settings.items() if key not in ignored)
        by_settings[frozenset((key, comparable(value)) for key, value in counted)].append(run)
    return [_variant(members, ignored) for members in by_settings.values()]


def _varied_by_user(key: str, runs: Sequence[Run]) -> bool:
    return len({written(run.overrides[key]) for run in runs if key in run.overrides}) > 1


def _variant(runs: list[Run], ignored: set[str]) -> Variant:
    """From its runs, the oldest first. Of a seed that was run twice, the later run counts."""
    newest = runs[-1]
    values = {key: value for key, value in newest.settings.items() if key not in ignored}
    if "experiment" in newest.overrides:  # config.yaml has its settings, but not its name
        values["experiment"] = newest.overrides["experiment"]
    for shorthands in newest.shorthands.values():
        values |= shorthands
    by_seed = {run.seed: run for run in runs}
    return Variant(
        values,
        newest.shorthands,
        runs=[by_seed[seed] for seed in sorted(by_seed)],
        reruns=[run for run in runs if by_seed[run.seed] is not run],
    )


def written(value: Any) -> str:
    """A setting's value as it is typed on the command line."""
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def comparable(value: Any) -> str:
    """A hashable form of a setting's value, in which dropout=0 equals dropout=0.0."""
    whole = isinstance(value, float) and value.is_integer()
    return repr(int(value) if whole else value)


def _parsed(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        try:
            return yaml.safe_load(text)
        except yaml.YAMLError:
            return text
