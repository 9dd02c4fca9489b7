"""`ctrbench auto`: the search as a sweep whose jobs are added one by one, and then its ensemble."""

import logging
import math
import shlex
import time
from collections.abc import Callable, Sequence
from typing import Any

from ctrbench import experiment
from ctrbench.auto.search import Candidate, Scores, applied, refuse_model_settings, search
from ctrbench.config.allowed_models import require_known_model
from ctrbench.config.compose import Configs, Job
from ctrbench.config.overrides import parse, refuse_sweep
from ctrbench.config.schema import Settings
from ctrbench.data.dataset import prepare
from ctrbench.ensemble.run import ensemble_run
from ctrbench.errors import RunError, UserError, require
from ctrbench.runs.folder import RESULT, RunFolder
from ctrbench.sweep import progress
from ctrbench.sweep.folder import SweepFolder
from ctrbench.sweep.job import run_job
from ctrbench.training.loop import stopping_at

_TRAINING_SHARE = 0.85  # of --minutes; the rest is for scoring the last model, and for the blend

log = logging.getLogger(__name__)


def start(
    configs: Configs,
    words: Sequence[str],
    minutes: float | None,
    started: float,
    on_folder: Callable[[SweepFolder], None],
) -> RunFolder:
    """`started` is when the command began, by `time.monotonic`."""
    require(minutes is None or 0 < minutes < math.inf, "--minutes", minutes, "a number above 0")
    for word in words:
        refuse_sweep(word, can_sweep=False)
        if parse(word).is_hydra_override():
            raise UserError(f"auto trains one model at a time, each on all cores; drop {word}")
    job = configs.job(words)
    refuse_model_settings(job.settings, job.overrides)
    experiment.check(job.settings)
    fields = len(prepare(job.settings.data).encoder.fields)  # bad data is refused before any folder
    sweep = SweepFolder.create(configs.outputs(words), words, "auto")
    # Resolved, so that the search goes on alike in another shell or after its configs change.
    sweep.note(
        auto={
            "minutes": minutes,
            "spent": 0.0,
            "fields": fields,
            "given": job.overrides,
            "settings": job.settings.plain(),
        }
    )
    on_folder(sweep)
    return finish(sweep, started)


def finish(sweep: SweepFolder, started: float) -> RunFolder:
    """Train the candidates that the folder lacks, and blend them."""
    with sweep.claimed():
        plan = sweep.plan["auto"]
        if (done := plan.get("ensemble")) and (sweep.path / done / RESULT).exists():
            return RunFolder(sweep.path / done)
        log.info("Folder: %s", sweep.path)
        started -= plan["spent"]
        deadline = started + 60 * _TRAINING_SHARE * (plan["minutes"] or math.inf)
        finished: list[RunFolder] = []

        def train(candidate: Candidate) -> Scores | None:
            job = Job(applied(Settings(**plan["settings"]), candidate), plan["given"] | candidate)
            (number,) = sweep.add(
                [job], [key for key in candidate if key.startswith("data.") or key == "model"]
            )
            if sweep.status_of(number) != "done":
                if finished and time.monotonic() + _least_time(finished[-1]) > deadline:
                    log.info("%s: left out, as time is up", progress.title(sweep, number))
                    return None
                log.info("\n%s", progress.title(sweep, number))
                if begun := sweep.run_of(number):  # its folder may be a stranger's
                    require_known_model(begun.config, sweep.path, [])
                with stopping_at(deadline):
                    run_job(sweep, number)
                sweep.note(auto=sweep.plan["auto"] | {"spent": time.monotonic() - started})
            progress.tell(sweep, number)
            if sweep.status_of(number) != "done" or not (run := sweep.run_of(number)):
                return None
            finished.append(run)
            saved = run.predictions("valid", "label", "logit", "weight")
            return Scores(saved["label"], saved["logit"], saved.get("weight"))

        search(plan["fields"], Settings(**plan["settings"]), train)
        if not finished:
            retry = shlex.join(["ctrbench", "resume", str(sweep.path)])
            raise RunError(
                f"no model could be trained: {sweep.result_of(0)['error']}; then: {retry}"
            )
        seconds = sum(run.result["timing"]["train_s"] for run in finished)
        facts: dict[str, Any] = {"ensemble": {"recipe": "auto"}, "timing": {"train_s": seconds}}
        blend = ensemble_run(finished, sweep.path, None, **facts)
        sweep.note(auto=sweep.plan["auto"] | {"ensemble": blend.path.name})
    log.info("")
    return blend


def _least_time(last: RunFolder) -> float:
    """What the next candidate needs to be of any use, going by the last: its data and an epoch."""
    result = last.result
    return (
        result["timing"]["prepare_s"] + result["train_rows"] / result["timing"]["train_rows_per_s"]
    )
