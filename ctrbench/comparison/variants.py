"""Runs that differ only in their seed form one setting, named by what sets it apart."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import yaml

from ctrbench.comparison.discovery import Run
from ctrbench.comparison.statistics import Difference

# The fingerprints speak for the files' contents, wherever they lie.
_LOCATIONS = {"data.path", "data.valid_path", "data.test_path"}
# These change how long a run takes, not what it computes. They count only where a user varies them.
_PLACEMENT = {"device", "trainer.threads", "trainer.memory_limit_gb"}


@dataclass
class Setting:
    values: dict[str, Any]  # by dotted key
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
        pairs = (pair.partition("=") for pair in re.split(r"[,\s]+(?=[\w.]+=)", wanted.strip()))
        return all(self._has(name, text) for name, _, text in pairs)

    def _has(self, name: str, text: str) -> bool:
        return any(
            f".{key}".endswith(f".{name}") and (written(value) == text or value == _parsed(text))
            for key, value in self.values.items()
        )


def pool(runs: Sequence[Run]) -> list[Setting]:
    """Group finished runs of one data set. Of a seed that was run twice, the later run counts."""
    ignored = _LOCATIONS | {
        key
        for key in _PLACEMENT
        if len({written(run.overrides[key]) for run in runs if key in run.overrides}) < 2
    }
    pools = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.started):
        values = {key: value for key, value in run.settings.items() if key not in ignored}
        pools[frozenset((key, _identity(value)) for key, value in values.items())].append(run)
    settings = []
    for members in pools.values():
        latest = {run.seed: run for run in members}
        values = {key: value for key, value in members[-1].settings.items() if key not in ignored}
        counted = [latest[seed] for seed in sorted(latest)]
        reruns = [run for run in members if latest[run.seed] is not run]
        settings.append(Setting(values | _shorthands(values, members[-1]), counted, reruns))
    return settings


def telling_keys(settings: Sequence[Setting]) -> tuple[list[str], list[str]]:
    """The keys that name the settings, and the keys that merely change along with those.

    The first are the model, what users varied, and whatever more it takes to tell all apart.
    """

    def kinds(keys: Iterable[str]) -> int:
        return len({tuple(_identity(s.values.get(key)) for key in keys) for s in settings})

    every = dict.fromkeys(["model", "optimizer", *(key for s in settings for key in s.values)])
    varied = [key for key in every if kinds([key]) > 1]
    set_by_users = {"model"}.union(*(run.overrides for s in settings for run in s.runs))
    shown = [key for key in varied if key in set_by_users]
    for key in varied:
        if key not in _SHORTHANDS and kinds([*shown, key]) > kinds(shown):
            shown.append(key)
    spoken_for = {*shown, *_SHORTHANDS, "model._target_"}
    if {"model.cin_depth", "model.cin_width"} & set(shown):
        spoken_for.add("model.H_size_list")
    shared = [key for key in varied if all(key in s.values for s in settings)]
    return shown, [key for key in shared if key not in spoken_for]


_SHORTHANDS = ("experiment", "model.cin_depth", "model.cin_width")


def _shorthands(values: dict[str, Any], run: Run) -> dict[str, Any]:
    """Keys that users type, which the saved config has resolved into others."""
    found = {"experiment": run.overrides["experiment"]} if "experiment" in run.overrides else {}
    if (sizes := values.get("model.H_size_list")) and isinstance(sizes, list):
        found["model.cin_depth"] = len(sizes)
        found["model.cin_width"] = sizes[0] if sizes == sizes[:1] * len(sizes) else sizes
    return found


def short_names(keys: Sequence[str]) -> dict[str, str]:
    """`model.embed_dim` → `embed_dim`, unless another of `keys` ends the same way."""
    ends = [key.rpartition(".")[2] for key in keys]
    return {key: end if ends.count(end) == 1 else key for key, end in zip(keys, ends, strict=True)}


def written(value: Any) -> str:
    """A setting's value as it is typed on the command line."""
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def _identity(value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()  # dropout=0 is dropout=0.0
    return repr(int(value) if whole else value)


def _parsed(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        try:
            return yaml.safe_load(text)
        except yaml.YAMLError:
            return text
