"""`ctrbench refit`: a finished run's recipe, trained again on all its labelled rows."""

import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from ctrbench import experiment
from ctrbench.config import OWN
from ctrbench.config.allowed_models import known_model
from ctrbench.config.model import is_ensemble, model_class
from ctrbench.config.schema import Settings
from ctrbench.ensemble.folder import recorded
from ctrbench.errors import UserError
from ctrbench.runs import code
from ctrbench.runs.folder import RESULT, RunFolder
from ctrbench.runs.recipes import Recipe, recipes
from ctrbench.training.resuming import parent_fingerprint

log = logging.getLogger(__name__)


def refit(
    source: RunFolder,
    parent: Path,
    config_dir: Path | None = None,
    on_folder: Callable[[RunFolder], None] = lambda folder: None,
) -> RunFolder | None:
    """A new run under `parent`. Of several processes, the first has the folder."""
    result = source.result
    if result["status"] != "done":
        raise UserError(f"refit needs a finished run, and {source.path} is {result['status']}")
    if "refit" in result:
        raise UserError(f"{source.path} is a refit, so it was trained on all rows already")
    jobs = [(_settings(recipe, source, config_dir), recipe) for recipe in recipes(source)]
    config = source.config
    if not is_ensemble(config["model"]):
        ((settings, recipe),) = jobs
        return experiment.run(settings, parent, recipe["overrides"], on_folder, refit=recipe)

    # Hidden from `compare`, and kept after a failure, so that the same command goes on from there.
    drafts, runs = parent / f".refit-{source.checksum(source.weights)[:12]}", []
    log.info("If this is stopped, the same command goes on from where it was.")
    for number, (settings, recipe) in enumerate(jobs, 1):
        log.info("Member %d of %d: %s", number, len(jobs), settings.model["name"])
        if begun := next((drafts / str(number)).glob(f"[!.]*/{RESULT}"), None):
            run = _resumed(RunFolder(begun.parent), settings)
        else:
            run = experiment.run(settings, drafts / str(number), recipe["overrides"], refit=recipe)
        runs += [run] if run else []
    if len(runs) < len(jobs):
        return None
    weights = [member["weight"] for member in config["model"]["members"]]
    facts = {"refit": {"run": str(source.path.resolve())}, "metrics": {}}
    facts |= {key: runs[0].result[key] for key in ("split", "fingerprints")}
    with recorded(runs, weights, [config], parent, config_dir, **facts) as folder:
        pass
    shutil.rmtree(drafts)
    return folder


def _settings(recipe: Recipe, source: RunFolder, config_dir: Path | None) -> Settings:
    model = known_model(recipe["settings"], source.path, [OWN, config_dir or OWN])
    settings = Settings(**recipe["settings"] | {"model": model})
    if not recipe["rates"]:
        raise UserError(f"{recipe['run']} has no history.json to repeat; copy it again")
    now = parent_fingerprint(settings.init_from)
    if now != recipe["fingerprints"].get("parent", now):
        raise UserError(
            f"cannot refit {source.path}: its parent {settings.init_from} has other weights now; "
            "put back that run"
        )
    if recipe["code"]["model"] not in (code.UNKNOWN, code.record(model_class(model))["model"]):
        log.warning(
            "The source of %s has changed since its epochs were chosen; the refit uses today's.",
            model["name"],
        )
    return settings


def _resumed(folder: RunFolder, settings: Settings) -> RunFolder | None:
    if folder.config["model"] != settings.plain()["model"]:  # a folder never chooses the class
        raise UserError(f"{folder.path} was begun with another model; delete it, and refit again")
    return experiment.resume(folder)
