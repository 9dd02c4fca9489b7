"""`ctrbench ensemble`: finished runs, blended on their saved validation scores into a new run."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ctrbench.comparison.discovery import Run, find_runs, read_run
from ctrbench.comparison.labels import label_keys, variant_label
from ctrbench.comparison.variants import comparable, group_seeds
from ctrbench.ensemble import validation
from ctrbench.ensemble.blend import blend_weights
from ctrbench.ensemble.folder import recorded
from ctrbench.errors import UserError
from ctrbench.metrics import metrics
from ctrbench.report import text
from ctrbench.runs.folder import RunFolder
from ctrbench.runs.settings import LOCATIONS, PLACEMENT

_INHERITED = ("constant_logloss", "split")

log = logging.getLogger(__name__)


def find_candidates(paths: Iterable[Path]) -> list[RunFolder]:
    """The runs at or below `paths` that can be blended."""
    found = []
    for run in find_runs(paths := list(paths)):
        if run.status == "done":
            found.append(run.folder)
        else:
            log.warning("Skipping %s (%s).", run.folder.path, run.status)
    if len(found) < 2:
        raise UserError(
            f"found {text.plural(len(found), 'run')} to blend in {', '.join(map(str, paths))}; "
            "name two finished runs or more, or a folder of them"
        )
    return found


def ensemble_run(
    candidates: Sequence[RunFolder], parent: Path, config_dir: Path | None = None, **facts: Any
) -> RunFolder:
    """Blend finished runs into a new run under `parent`. `facts` are merged into result.json."""
    runs = [read_run(folder) for folder in candidates]
    _require_same_rows(runs)
    rows, logits = _scores(candidates, "valid")
    shares = blend_weights(rows["label"], logits, rows.get("weight"))
    order = sorted(
        range(len(runs)), key=lambda at: (-shares[at], runs[at].measures["valid_logloss"])
    )
    used = [at for at in order if shares[at]]
    chosen, weights = [candidates[at] for at in used], shares[used]
    test_rows, test_logits = _scores(chosen, "test")
    honest = validation.cross_fitted(rows["label"], logits, rows.get("weight"), rows.get("event"))
    gains = validation.gains(rows["label"], logits, shares, rows.get("weight"))
    fitted = metrics(rows["label"], validation.blended(logits, shares), rows.get("weight"))
    names, first = _names(runs), chosen[0].result
    about = {
        "recipe": _recipe(runs),
        "fitted_valid": fitted,
        "candidates": [
            {"run": str(runs[at].folder.path), "setting": names[at], "weight": shares[at]}
            | {"valid_logloss": runs[at].measures["valid_logloss"], "gain": gains[at]}
            for at in order
        ],
    }
    known = {key: first[key] for key in _INHERITED if key in first}
    known["fingerprints"] = {key: first["fingerprints"][key] for key in ("data", "test")}
    configs = [folder.config for folder in candidates]
    with recorded(chosen, weights, configs, parent, config_dir, ensemble=about, **known) as folder:
        test = validation.blended(test_logits, weights)
        for split, own, scores in (("valid", rows, honest), ("test", test_rows, test)):
            scored = own["label"], scores, own.get("weight"), own.get("group")
            folder.write_predictions(split, *scored, own.get("event"))
            folder.update(metrics={split: metrics(*scored)})
        folder.update(**facts)
    return folder


def _require_same_rows(runs: list[Run]) -> None:
    groups = defaultdict(list)
    for run in runs:
        if run.status != "done":
            raise UserError(f"{run.folder.path} cannot be blended: its status is {run.status!r}")
        groups[run.fingerprints].append(run)
    if len(groups) > 1:
        lines = [
            f"  {own[0].data}, {text.plural(own[0].test_rows, 'test row')}: {own[0].folder.path}"
            + (f" and {len(own) - 1:,} more" if len(own) > 1 else "")
            for own in groups.values()
        ]
        head = "these runs differ in their data or its split; name the runs of one group:"
        raise UserError("\n".join([head, *lines]))


def _scores(
    folders: Sequence[RunFolder], split: str
) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """What is known of a split's rows, and each run's logits for them."""
    rows: dict[str, np.ndarray] = {}
    logits = []
    for folder in folders:
        own = folder.predictions(split, "label", "logit", "weight", "group", "event")
        logits.append(own.pop("logit"))
        if rows and not all(
            np.array_equal(own.get(key, ()), rows.get(key, ())) for key in ("label", "weight")
        ):
            raise UserError(
                f"{folder.path} and {folders[0].path} differ in the labels or weights of their "
                f"{split} rows; blend runs with the same data.label and data.weight"
            )
        rows = own | rows
    return rows, logits


def _names(runs: list[Run]) -> list[str]:
    """Each run by the settings that set it apart, as in a comparison."""
    variants = group_seeds(runs)
    keys, has_seeds = label_keys(variants) or ["model"], len({run.seed for run in runs}) > 1
    labels = {id(run): variant_label(v, keys) for v in variants for run in v.runs + v.reruns}
    return [labels[id(run)] + f" seed={run.seed}" * has_seeds for run in runs]


def _recipe(runs: list[Run]) -> str:
    """A name that ensembles share if their candidates differ only by a shift of all their seeds.

    The shift must be by whole spans of the seeds, so that such ensembles have no member in common.
    """
    first = min(run.seed for run in runs)
    span = max(run.seed for run in runs) - first + 1
    each = {
        (
            run.seed - first + first % span,
            *sorted(
                (key, comparable(value))
                for key, value in run.settings.items()
                if key not in LOCATIONS | PLACEMENT
            ),
        )
        for run in runs
    }
    return f"{len(each)}-{hashlib.sha256(repr(sorted(each)).encode()).hexdigest()[:6]}"
