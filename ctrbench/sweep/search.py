"""Tuning: Hydra's Optuna sweeper draws the jobs, and each is scored on its validation rows."""

import math
import warnings
from collections.abc import Sequence

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus

from ctrbench.config.compose import Job
from ctrbench.errors import UserError, require
from ctrbench.sweep.launch import Launcher
from ctrbench.sweep.plan import Plan
from ctrbench.training.loop import merit


def check(plan: Plan, sample: Job) -> None:
    sweeper = plan.config.hydra.sweeper
    if not plan.swept:
        raise UserError(
            "nothing to tune; add a range, as in 'optimizer.lr=tag(log,interval(.001,.1))'"
        )
    if "seed" in plan.swept:
        raise UserError("the best seed is only luck; tune with one, then sweep seeds over the best")
    if "trainer.monitor" in plan.swept:
        raise UserError("trainer.monitor is what tuning optimises; give it one value")
    for key in ("n_trials", "n_jobs"):
        require(sweeper[key] >= 1, f"hydra.sweeper.{key}", sweeper[key], "1 or more")
    if "hydra.sweeper.direction" in plan.words:
        given, right = getattr(sweeper.direction, "name", sweeper.direction), _direction(sample)
        fix = f"{right}, or another trainer.monitor"
        require(given == right, "hydra.sweeper.direction", given, fix)


class Search:
    """Stands where the sweeper's launcher would, so that each trial is recorded like any job.

    The sampler is seeded, so a search that is given again draws the same trials, and finds those
    that are finished in the folder.
    """

    def __init__(self, plan: Plan, launcher: Launcher, sample: Job) -> None:
        self.plan, self.launcher = plan, launcher
        self.monitor, self.direction = sample.settings.trainer.monitor, _direction(sample)

    def run(self) -> None:
        import optuna

        config = self.launcher.config
        config.hydra.sweeper.direction = self.direction
        config.hydra.sweeper.params = {}
        if config.hydra.sweeper.sampler.get("seed", 0) is None:
            config.hydra.sweeper.sampler.seed = 1
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
            sweeper = Plugins.instance().instantiate_sweeper(
                hydra_context=self.launcher.context, task_function=print, config=config
            )
            sweeper.sweeper.launcher = self  # type: ignore[attr-defined]
            sweeper.sweep([str(override.input_line) for override in self.plan.swept.values()])

    def launch(self, trials: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        jobs = [self.plan.configs.job(self.plan.with_values(words)) for words in trials]
        numbers = self.launcher.sweep.add(jobs, list(self.plan.swept))
        self.launcher.run(numbers, at_once=self.plan.config.hydra.sweeper.n_jobs)
        return [
            JobReturn(status=JobStatus.COMPLETED, _return_value=self._objective(number))
            for number in numbers
        ]

    def _objective(self, number: int) -> float:
        result = self.launcher.sweep.result_of(number)
        # The worst score steers the sampler away, where a trial marked as failed would be ignored.
        is_done = result["status"] == "done"
        score = merit(result["metrics"]["valid"], self.monitor) if is_done else -math.inf
        return -score if self.direction == "minimize" else score


def _direction(job: Job) -> str:
    return "minimize" if job.settings.trainer.monitor == "logloss" else "maximize"
