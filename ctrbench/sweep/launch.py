"""Running recorded jobs, in turn or through a Hydra launcher."""

import copy
import logging
import time
from collections.abc import Sequence

import joblib
import torch
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext

from ctrbench.config.text import escaped
from ctrbench.sweep import progress
from ctrbench.sweep.folder import SweepFolder
from ctrbench.sweep.job import SETTLED, Worker, run_job
from ctrbench.sweep.plan import Plan

log = logging.getLogger(__name__)


class Launcher:
    def __init__(self, plan: Plan, sweep: SweepFolder) -> None:
        self.kind, self.sweep = plan.launcher, sweep
        # Launchers tell this of each job's start and end, and the base class does nothing.
        self.context = HydraContext(plan.configs.loader, Callback())  # type: ignore[arg-type]
        self.config = copy.deepcopy(plan.config)
        # Hydra gets no folders or logs of its own, here or in the workers.
        hydra = self.config.hydra
        hydra.sweep.dir = escaped(str(sweep.path.resolve()))
        hydra.hydra_logging = {"root": None}
        hydra.overrides.hydra = [
            "hydra.sweep.dir=.",
            "hydra.job.chdir=false",
            "hydra.sweep.subdir=.",
            "hydra.output_subdir=null",
            "hydra/job_logging=none",
        ]

    def run(self, numbers: Sequence[int], at_once: int) -> None:
        """Run the unfinished among these jobs, of which up to `at_once` are offered together."""
        todo = [n for n in dict.fromkeys(numbers) if self.sweep.status_of(n) not in SETTLED]
        if self.kind == "basic":
            for number in todo:
                log.info("\n%s", progress.title(self.sweep, number))
                run_job(self.sweep, number)
                progress.tell(self.sweep, number)
        elif todo:
            workers = self._workers(at_once)
            with progress.watching(self.sweep, todo):
                # submitit's local executor starts all that it is given at the same moment.
                size = workers if self.kind == "local" else len(todo)
                for start in range(0, len(todo), size):
                    self._launch(todo[start : start + size], workers)
            if all(self.sweep.status_of(number) != "planned" for number in todo):
                for message in self.sweep.path.glob(".submitit/*/*.pkl"):  # its logs stay
                    message.unlink()

    def _workers(self, at_once: int) -> int:
        """How many jobs share this machine."""
        settings = self.config.hydra.launcher
        if self.kind == "joblib":
            return min(joblib.effective_n_jobs(settings.n_jobs), at_once)
        if self.kind == "local":
            return min(max(1, joblib.cpu_count() // (settings.cpus_per_task or 1)), at_once)
        return 1

    def _launch(self, numbers: Sequence[int], workers: int) -> None:
        threads = self.config.hydra.launcher.get("cpus_per_task")
        if not threads and self.kind in ("joblib", "local"):
            threads = max(1, torch.get_num_threads() // workers)
        launcher = Plugins.instance().instantiate_launcher(
            self.context, Worker(self.sweep.path.resolve(), threads), self.config
        )
        try:
            for outcome in launcher.launch([[f"+job={n}"] for n in numbers], initial_job_idx=0):
                _ = outcome.return_value  # raises what the worker could not record
        except Exception as error:
            log.error("The launcher lost a job: %s", str(error).strip().partition("\n")[0])
            self._recover(numbers, workers)

    def _recover(self, numbers: Sequence[int], workers: int) -> None:
        """A killed worker ends the launch for all. Give each unfinished job a launch of its own."""
        while any(self.sweep.status_of(number) == "running" for number in numbers):
            time.sleep(1)
        if len(numbers) > 1 and self.kind == "joblib":
            for number in numbers:
                if self.sweep.status_of(number) in ("planned", "interrupted"):
                    self._launch([number], workers)
