"""One job of a sweep, in whichever process the launcher gives it."""

import io
import itertools
import logging
import platform
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from ctrbench import experiment
from ctrbench.config.schema import TrainerSettings
from ctrbench.runs.folder import RunFolder
from ctrbench.sweep.folder import SweepFolder
from ctrbench.training.resuming import code_change

SETTLED = ("done", "diverged", "running")
"""The statuses of jobs that are not started again. The same seed would diverge again."""

log = logging.getLogger(__name__)


def run_job(
    sweep: SweepFolder, number: int, threads: int | None = None, device: str | None = None
) -> None:
    """Start the job or continue it. However it fails, the cause is left in its own folder."""
    job, result = sweep.jobs[number], sweep.result_of(number)
    if result["status"] in SETTLED:
        return
    sweep = SweepFolder(sweep.path.resolve())
    run = sweep.run_of(number)
    if run and result.get("refused"):  # it holds nothing but the refusal
        shutil.rmtree(run.path)
        run = None
    settings = experiment.saved_settings(job["settings"])
    settings = settings.replace(
        trainer=TrainerSettings.filled(settings.trainer, threads=threads),
        device=device or settings.device,
    )
    home = Path(sweep.plan["cwd"])  # which the data's relative paths start from
    try:
        with chdir(home if home.is_dir() else "."):
            if run and (change := code_change(run)):
                log.info("The job starts again in a new folder, as %s.", change.partition(";")[0])
                run = None
            if run:  # it keeps its thread count, on which the order of its sums depends
                experiment.resume(run, settings.device)
            else:
                experiment.run(
                    settings,
                    sweep.path,
                    job["overrides"],
                    on_folder=lambda run: sweep.started(number, run),
                )
    except Exception as error:
        now = sweep.result_of(number)
        if now == result or now["status"] not in ("failed", "diverged"):
            _record_failure(sweep, number, error)


def _record_failure(sweep: SweepFolder, number: int, error: Exception) -> None:
    """A run records its own failure, unless it was stopped before it began to record."""
    job, run = sweep.jobs[number], sweep.run_of(number)
    if run is None:
        run = RunFolder.create(
            sweep.path, job["settings"], overrides=job["overrides"], refused=True
        )
        sweep.started(number, run)
    with suppress(Exception), run.recording():
        raise error


@dataclass
class Worker:
    """The task function that Hydra's launchers call, with `config.job` as the job's number."""

    sweep: Path
    threads: int | None

    def __call__(self, config: Any) -> None:
        sweep = SweepFolder(self.sweep)
        tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker leaks
        with own_gpu(sweep, config.job) as device, redirect_stderr(_Unattended()):
            run_job(sweep, config.job, self.threads, device)


@contextmanager
def own_gpu(sweep: SweepFolder, number: int) -> Iterator[str | None]:
    """Take the first free seat at this machine's GPUs, so that jobs spread over them evenly."""
    gpus = torch.cuda.device_count()
    if gpus < 2 or sweep.jobs[number]["settings"]["device"] not in ("auto", "cuda"):
        yield None
        return
    for seat in itertools.count():
        lock = FileLock(sweep.path / ".started" / f"{platform.node()}-seat-{seat}")
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
    try:
        yield f"cuda:{seat % gpus}"
    finally:
        lock.release()


class _Unattended(io.TextIOBase):
    """Standard error, but no terminal: several jobs' progress bars would overwrite each other."""

    def __init__(self) -> None:
        self._stream = sys.stderr

    def write(self, text: str) -> int:
        return self._stream.write(text)
