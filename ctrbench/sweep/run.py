"""A sweep from start to verdict: check, record, run, compare."""

import logging
import shlex
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from ctrbench import experiment
from ctrbench.comparison.statistics import METRICS
from ctrbench.config import GROUPS
from ctrbench.config.allowed_models import known_model, require_known_model
from ctrbench.config.model import model_class
from ctrbench.config.overrides import parse
from ctrbench.config.schema import Settings
from ctrbench.data.read.paths import shards
from ctrbench.errors import RunError, UserError
from ctrbench.report import text
from ctrbench.report.comparison import compared
from ctrbench.report.formats import FORMATS
from ctrbench.report.page import write_report
from ctrbench.runs import code
from ctrbench.runs.folder import RunFolder
from ctrbench.sweep.folder import SweepFolder
from ctrbench.sweep.job import SETTLED
from ctrbench.sweep.launch import Launcher
from ctrbench.sweep.plan import Plan
from ctrbench.sweep.search import Search, Standings

log = logging.getLogger(__name__)


def run(plan: Plan, sweep: SweepFolder | None, on_folder: Callable[[SweepFolder], None]) -> None:
    """Run the plan in a new folder; or finish `sweep`, and what the plan adds to it."""
    adds_jobs = sweep is None or not all(key.startswith("hydra") for key in plan.words)
    if sweep and adds_jobs:
        _require_written_in_full(plan, sweep)
    jobs = plan.jobs(_check) if adds_jobs else []
    search = Search(plan, jobs[0]) if plan.is_search and adds_jobs else None
    if sweep is None:
        sweep = SweepFolder.create(plan.outputs(), plan.typed_words)
    else:
        _require_known_models(sweep, plan.configs.own)
        if not sweep.jobs and not adds_jobs:
            raise UserError(f"{sweep.path} ended before it had any job; run the sweep again")
        if search or sweep.plan["trials"]:
            _require_same_code(sweep, plan.configs.own, adds_jobs)
    on_folder(sweep)

    with sweep.claimed():
        if search:
            sweep.note(words=plan.typed_words, trials=search.trials)
        else:
            sweep.add(jobs, list(plan.swept))
        log.info("Sweep folder: %s", sweep.path)
        launcher = Launcher(plan, sweep)
        launcher.run(range(len(sweep.jobs)), at_once=len(sweep.jobs))
        if search:
            search.run(sweep, launcher)
        _compare(sweep)
        _conclude(sweep, searched=bool(search))


def _check(settings: Settings) -> None:
    experiment.check(settings)
    for path in filter(
        None, (settings.data.path, settings.data.valid_path, settings.data.test_path)
    ):
        shards(path)  # a misspelt file would otherwise show only when its turn came


def _require_written_in_full(plan: Plan, sweep: SweepFolder) -> None:
    """Or `resume SWEEP seed=4` would add the default model on the default data.

    The folder's own words are only shown, never used: they may be a stranger's.
    """
    earlier = {parse(word).key_or_group: word for word in map(str, sweep.plan["words"])}
    # A section's settings may not exist under another of its configs.
    replaced = {key for key in GROUPS if plan.words.get(key) not in (None, earlier.get(key))}
    lacking = [
        word
        for key, word in earlier.items()
        if not (key in plan.words or key.startswith(("hydra", "outputs")))
        and key.partition(".")[0] not in replaced
    ]
    if lacking:
        command = shlex.join(["ctrbench", "resume", str(sweep.path), *lacking, *plan.typed_words])
        raise UserError(f"added jobs are written in full, as in: {text.printable(command)}")


def _require_known_models(sweep: SweepFolder, own: list[Path]) -> None:
    """The folder's settings are about to be run: the plan's, and those of the runs under way."""
    configs = {}
    for number, job in enumerate(sweep.jobs):
        if sweep.status_of(number) not in SETTLED:
            run = sweep.run_of(number)
            for config in [job["settings"], *([run.config] if run else [])]:
                configs[str(config.get("model"))] = config
    for config in configs.values():
        require_known_model(config, sweep.path, own)


def _require_same_code(sweep: SweepFolder, own: list[Path], adds_jobs: bool) -> None:
    """A search draws trials from earlier scores and names one winner, so it has one version."""
    results = [sweep.result_of(number) for number in range(len(sweep.jobs))]
    if not adds_jobs and all(result["status"] in SETTLED for result in results):
        return
    done = {
        str(result["code"]): (result["code"], job["settings"])
        for job, result in zip(sweep.jobs, results, strict=True)
        if result["status"] == "done"
    }
    for recorded, config in done.values():
        if change := code.change(recorded, model_class(known_model(config, sweep.path, own))):
            raise UserError(f"cannot go on with the search {sweep.path}: {change}, or start anew")


def _compare(sweep: SweepFolder) -> None:
    if not any(map(sweep.run_of, range(len(sweep.jobs)))):
        return
    if sweep.plan["trials"] and (standings := Standings(sweep)).numbers:
        standings.write_best()
        metric = standings.monitor if standings.monitor in METRICS else "auc"
        rankings, unranked = compared([sweep.path], None, metric, standings.folders)
        for ranking in rankings:
            ranking.problems.append(f"Trials are ranked by validation {standings.monitor}.")
        winners = [RunFolder(standings.folders[0])]
    else:
        rankings, unranked = compared([sweep.path], None, "auc")
        winners = [ranking.variants[0].runs[0].folder for ranking in rankings]
    page = sweep.path / "report.html"
    write_report(page, rankings, unranked)
    log.info("")
    print(FORMATS["table"](rankings, unranked), f"Report: {page}", sep="\n\n")
    for best in winners:
        print(text.printable(f"Best setting, seed {best.result['seed']}: {best.path}"))


def _conclude(sweep: SweepFolder, searched: bool) -> None:
    results = [sweep.result_of(number) for number in range(len(sweep.jobs))]
    statuses = Counter(result["status"] for result in results)
    done, running = statuses.pop("done", 0), statuses.pop("running", 0)
    failed = statuses.total()
    print(f"{done} done, {failed} failed" + (f", {running} still running" if running else ""))
    resume = ["ctrbench", "resume", str(sweep.path)]
    if sweep.plan["trials"] and not searched:
        command = text.printable(shlex.join([*resume, *map(str, sweep.plan["words"])]))
        log.info("To draw the trials that the search had left: %s", command)
    if results and all(result.get("refused") for result in results):
        raise UserError(f"no job could start: {text.printable(results[0]['error'])}")
    # A search is expected to step past what trains, so a diverged trial is a result like another.
    if failed - (statuses["diverged"] if sweep.plan["trials"] and done else 0):
        retry = f"; to try again: {shlex.join(resume)}" if failed > statuses["diverged"] else ""
        raise RunError(f"{failed} of {len(sweep.jobs)} jobs failed{retry}")
