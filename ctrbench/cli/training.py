"""The commands that train: one run, a sweep, and the resuming of either."""

import logging
import os
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from ctrbench.config import Places
from ctrbench.config.allowed_models import require_known_model
from ctrbench.config.compose import Configs, Job
from ctrbench.config.overrides import refuse_sweep
from ctrbench.errors import UserError
from ctrbench.runs.folder import RunFolder
from ctrbench.sweep.folder import SweepFolder
from ctrbench.sweep.plan import Plan
from ctrbench.training.unused import refuse_unused

log = logging.getLogger(__name__)


class _Dumper(yaml.SafeDumper):
    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)


def start(words: list[str], multirun: bool, cfg: str | None, places: Places) -> None:
    plan = Plan(Configs(*places), words)
    is_sweep = multirun or plan.is_ready_sweep
    if not is_sweep:
        for word in words:
            refuse_sweep(word)
        if plan.launcher != "basic" or plan.is_search:
            raise UserError("hydra/launcher and hydra/sweeper are for sweeps; add -m")
    if cfg == "hydra":
        shown = OmegaConf.masked_copy(plan.config.hydra, ["launcher", "sweeper"])
        print(OmegaConf.to_yaml({"hydra": shown}), end="")
    elif cfg:
        jobs = plan.jobs() if is_sweep else [_job(plan.configs, words)]
        settings = (job.settings.plain() for job in jobs)
        print(yaml.dump_all(settings, Dumper=_Dumper, sort_keys=False, allow_unicode=True), end="")
    elif is_sweep:
        _sweep(plan, None)
    else:
        _run(plan.configs, words)


def auto(words: list[str], minutes: float | None, places: Places, started: float) -> None:
    from ctrbench.auto import run

    _require_one_process()
    with _resumable() as note:
        folder = run.start(Configs(*places), words, minutes, started, note)
    _show(folder)


def resume(path: Path, words: list[str], places: Places) -> None:
    if SweepFolder.is_at(path) and "auto" in (sweep := SweepFolder(path)).plan:
        from ctrbench.auto import run

        if words:
            raise UserError(f"auto resumes with its own settings; drop {words[0]}")
        with _resumable() as note:
            note(sweep)
            _show(run.finish(sweep, time.monotonic()))
        return
    if SweepFolder.is_at(path):
        _sweep(Plan(Configs(*places), words), SweepFolder(path))
        return
    folder = RunFolder(path)
    if "members" in folder.result:
        if words or folder.result["status"] != "done":
            raise UserError(f"{path} is an ensemble, which cannot be resumed; make it again")
        log.info("%s is an ensemble, which has no training to resume.", path)
    if words:
        raise UserError(f"a run resumes with its own settings; to change them use init_from={path}")
    if folder.result["status"] != "done":
        require_known_model(folder.config, path, [places.own, places.added or places.own])
        from ctrbench import experiment

        with _resumable() as note:
            note(folder)
            experiment.resume(folder)
    _show(folder)


def refit(path: Path, outputs: Path, config_dir: Path | None) -> None:
    from ctrbench.refit import refit

    with _resumable() as note:
        folder = refit(RunFolder(path), outputs, config_dir, on_folder=note)
    _show(folder)


def _job(configs: Configs, words: list[str]) -> Job:
    refuse_unused([job := configs.job(words)])
    return job


def _run(configs: Configs, words: list[str]) -> None:
    job = _job(configs, words)
    from ctrbench import experiment

    with _resumable() as note:
        folder = experiment.run(job.settings, configs.outputs(words), job.overrides, on_folder=note)
    _show(folder)


def _sweep(plan: Plan, folder: SweepFolder | None) -> None:
    from ctrbench.sweep.run import run

    _require_one_process()
    with _resumable() as note:
        run(plan, folder, on_folder=note)


def _require_one_process() -> None:
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise UserError(
            "torchrun spreads one run; for a sweep use hydra/launcher=parallel or slurm"
        )


def _show(folder: RunFolder | None) -> None:
    from ctrbench.report.summary import summary

    if folder and os.environ.get("RANK", "0") == "0":
        print(summary(folder))


@contextmanager
def _resumable() -> Iterator[Callable[[RunFolder | SweepFolder], None]]:
    """On Ctrl-C, say how to go on in the folder that the block has named."""
    folders: list[RunFolder | SweepFolder] = []
    try:
        yield folders.append
    except KeyboardInterrupt as stop:
        for folder in folders:
            stop.add_note(f"continue with: ctrbench resume {shlex.quote(str(folder.path))}")
        raise
