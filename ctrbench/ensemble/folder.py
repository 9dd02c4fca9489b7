"""An ensemble's run folder, which needs none of its members' folders."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ctrbench.data.rows import Rows
from ctrbench.inference.members import combine, joined_rows, members_of, split_rows
from ctrbench.inference.trained import TrainedModel, load
from ctrbench.models.ensemble import Ensemble
from ctrbench.runs import code
from ctrbench.runs.folder import RunFolder
from ctrbench.runs.recipes import recipes
from ctrbench.training import checkpoint, score_check


@contextmanager
def recorded(
    runs: Sequence[RunFolder],
    weights: Iterable[float],
    configs: Sequence[dict[str, Any]],
    parent: Path,
    config_dir: Path | None,
    **facts: Any,
) -> Iterator[RunFolder]:
    """The new run of these weighted runs, which is done when the block ends.

    Its config.yaml has the settings on which all `configs` agree.
    """
    members = {}
    shares: dict[str, float] = defaultdict(float)
    for run, weight in zip(runs, weights, strict=True):
        whole = load(run.path, config_dir=config_dir)
        rows = split_rows(whole, _check_rows(whole, run))
        for recipe, (model, share), own in zip(recipes(run), members_of(whole), rows, strict=True):
            # A run may come twice: by itself, and within an earlier ensemble.
            members[recipe["checksum"]] = recipe, model, own
            shares[recipe["checksum"]] += weight * share
    kept, models, check_rows = zip(*members.values(), strict=True)
    model = combine(models, shares.values())
    fields = model.encoder.feature_dict
    config = _shared(configs)
    config |= {"model": model.settings, "seed": min(each["seed"] for each in configs)}
    config["data"].setdefault("name", configs[0]["data"]["name"])
    folder = RunFolder.create(
        parent,
        config,
        shorthands={},
        overrides={},
        monitor="logloss",
        code=code.record(Ensemble),
        findings=list(dict.fromkeys(f for run in runs for f in run.result.get("findings") or [])),
        parameters=sum(weight.numel() for weight in model.module.parameters()),
        features=sum(feature["vocab_size"] for feature in fields.values()),
        fields=len(fields),
        train_rows=max(recipe["train_rows"] for recipe in kept),
        timing={"train_s": sum(recipe["timing"]["train_s"] for recipe in kept)},
        **facts,
        members=kept,
    )
    with folder.recording():
        model.encoder.save(folder.path)
        folder.seal_encoder()
        checkpoint.save(folder.weights, model.module.state_dict())
        score_check.save(folder.score_check, model.module, fields, joined_rows(model, check_rows))
        folder.seal(folder.weights, folder.score_check)
        yield folder


def _check_rows(model: TrainedModel, run: RunFolder) -> Rows:
    """The synthetic rows of a run's score check. A run of format 1 has none."""
    if run.score_check.exists():
        return score_check.saved_rows(run.score_check)
    width = sum(field.width for field in model.encoder.fields)
    return Rows(np.zeros((score_check.ROWS, width), np.int32))


def _shared(configs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    shared = {}
    for key, first in configs[0].items():
        values = [config.get(key) for config in configs]
        if all(isinstance(value, dict) for value in values):
            shared[key] = _shared(values)  # type: ignore[arg-type]
        elif all(value == first for value in values):
            shared[key] = first
    return shared
