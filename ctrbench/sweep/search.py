"""Tuning: Optuna draws the jobs, and each is scored on its validation rows."""

import math
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep

from ctrbench.config.compose import Job
from ctrbench.config.overrides import choices
from ctrbench.errors import UserError, require, require_one_of
from ctrbench.extras import not_installed
from ctrbench.files import atomic
from ctrbench.metrics import merit
from ctrbench.sweep import ranges
from ctrbench.sweep.folder import SweepFolder
from ctrbench.sweep.launch import Launcher
from ctrbench.sweep.plan import Plan

_SWEEPER_KEYS = ("n_trials", "n_jobs", "direction", "sampler", "params")
_SAMPLER_KEYS = ("seed", "n_startup_trials")


class Search:
    """Draws trials, each of which is recorded and run like any job.

    The sampler is seeded, so a search that is given again draws the same trials, and finds those
    that are finished in the folder.
    """

    def __init__(self, plan: Plan, sample: Job) -> None:
        try:
            import optuna
        except ImportError:
            raise UserError(not_installed("this sweeper", "optuna")) from None
        self.plan, self.monitor = plan, sample.settings.trainer.monitor
        _check_swept(plan)
        sweeper = plan.config.hydra.sweeper
        _check_sweeper(sweeper, self.monitor)
        self.trials, self.at_once = sweeper.n_trials, sweeper.n_jobs
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(**sweeper.sampler)
        self.study = optuna.create_study(sampler=sampler, direction="maximize")

    def run(self, sweep: SweepFolder, launcher: Launcher) -> None:
        for drawn in range(0, self.trials, self.at_once):
            trials = [self.study.ask() for _ in range(min(self.at_once, self.trials - drawn))]
            numbers = sweep.add([self._job(trial) for trial in trials], list(self.plan.swept))
            launcher.run(numbers, self.at_once)
            for trial, number in zip(trials, numbers, strict=True):
                self.study.tell(trial, _score(sweep, number, self.monitor))

    def _job(self, trial: Any) -> Job:
        # Sorted, so that the order of the command line does not change the draws.
        words = [_draw(trial, self.plan.swept[key]) for key in sorted(self.plan.swept)]
        return self.plan.job(words)


class Standings:
    """A search's finished trials, best first. Whatever names a winner takes it from here."""

    def __init__(self, sweep: SweepFolder) -> None:
        self.sweep = sweep
        # A resumed search may have been given another monitor, and then the latest counts.
        self.monitor = _monitor(sweep.jobs[-1])
        done = [number for number in range(len(sweep.jobs)) if sweep.status_of(number) == "done"]
        self.scores = {number: _score(sweep, number, self.monitor) for number in done}
        self.numbers = sorted(done, key=lambda number: -self.scores[number])  # ties keep order

    @property
    def folders(self) -> list[Path]:
        return [run.path for number in self.numbers if (run := self.sweep.run_of(number))]

    def write_best(self) -> None:
        job, score = self.sweep.jobs[self.numbers[0]], self.scores[self.numbers[0]]
        swept = [key for key in job["overrides"] if f" {key}=" in f" {job['label']}"]
        best = {
            "name": "optuna",
            "best_params": {key: job["overrides"][key] for key in swept},
            "best_value": -score if _direction(self.monitor) == "minimize" else score,
        }
        with atomic(self.sweep.path / "optimization_results.yaml") as draft:
            text = yaml.safe_dump(best, sort_keys=False, allow_unicode=True)
            draft.write_text(text, encoding="utf-8")


def _draw(trial: Any, override: Override) -> str:
    """One word for a swept setting."""
    key, values = override.key_or_group, override.value()
    if isinstance(values, IntervalSweep):
        suggest = trial.suggest_int if isinstance(values.start, int) else trial.suggest_float
        return f"{key}={suggest(key, values.start, values.end, log='log' in values.tags)}"
    if isinstance(values, RangeSweep):
        index = trial.suggest_int(key, 0, ranges.size(override) - 1)
        return f"{key}={ranges.value_at(override, index)}"
    return trial.suggest_categorical(key, sorted(set(choices(override))))  # undoes shuffle(...)


def _score(sweep: SweepFolder, number: int, monitor: str) -> float:
    """More is better. The worst score steers the sampler away, where a failure would be ignored."""
    result = sweep.result_of(number)
    if result["status"] != "done" or _monitor(sweep.jobs[number]) != monitor:
        return -math.inf
    return merit(result["metrics"]["valid"], monitor)


def _monitor(job: dict[str, Any]) -> str:
    return job["settings"]["trainer"]["monitor"]


def _direction(monitor: str) -> str:
    return "minimize" if monitor == "logloss" else "maximize"


def _check_swept(plan: Plan) -> None:
    if not plan.swept:
        raise UserError(
            "nothing to tune; add a range, as in 'optimizer.lr=tag(log,interval(.001,.1))'"
        )
    if "seed" in plan.swept:
        raise UserError("the best seed is only luck; tune with one, then sweep seeds over the best")
    if "trainer.monitor" in plan.swept:
        raise UserError("trainer.monitor is what tuning optimises; give it one value")


def _check_sweeper(sweeper: Any, monitor: str) -> None:
    for key in sweeper:
        require_one_of(_SWEEPER_KEYS, "a key of hydra.sweeper", key)
    for key in ("n_trials", "n_jobs"):
        _require_whole(key, sweeper.get(key), least=1)
    sampler = sweeper.get("sampler")
    fix = "hydra.sweeper.sampler.seed; the sampler is always TPE"
    require(hasattr(sampler, "items"), "hydra.sweeper.sampler", sampler, fix)
    for key, value in sampler.items():
        require_one_of(_SAMPLER_KEYS, "a key of hydra.sweeper.sampler", key)
        _require_whole(f"sampler.{key}", value, least=0)
    given, right = sweeper.get("direction"), _direction(monitor)
    fix = f"{right}, or another trainer.monitor"
    require(given in (None, right), "hydra.sweeper.direction", given, fix)


def _require_whole(key: str, value: Any, least: int) -> None:
    fits = type(value) is int and least <= value < 2**32
    require(fits, f"hydra.sweeper.{key}", value, f"a whole number from {least} to {2**32 - 1:,}")
