"""The other tools, each set to mirror one of our runs."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import inputs
from benchmarks.bench import DRIVERS, Bench, Finished, NotMeasured, Side
from benchmarks.table import Figure
from ctrbench.report.text import plural
from ctrbench.runs.folder import RunFolder

# With these, FuxiCTR's large tensors stop costing a page fault for every 4 kB.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "20000000000"}


def _found(bench: Bench, peer: str) -> Path:
    if getattr(bench, peer) is None:
        raise NotMeasured(f"no --{peer}")
    return getattr(bench, peer)


def _at_best_threads(measure: Callable[[RunFolder, int], Figure]) -> Side:
    """Try one thread and as many as we had; later rounds keep to the better."""
    counts: list[int] = []

    def side(run: RunFolder) -> Figure:
        tried = {n: measure(run, n) for n in counts or {1, run.config["trainer"]["threads"]}}
        best = max(tried, key=lambda count: tried[count].speed)
        counts[:] = [best]
        tried[best].note = plural(best, "thread")
        return tried[best]

    return side


def _in_fuxictr(bench: Bench, task: str, data: Path, *more: object) -> Finished:
    command = (bench.fuxictr_python, DRIVERS / "in_fuxictr.py", task, data, *more)
    return bench.execute(*command, PYTHONPATH=str(bench.fuxictr), **_KEEP_FREED_MEMORY)


def fuxictr(bench: Bench, task: str = "steps") -> Side:
    """Its rate over a few training `steps`, over an `epoch`, or in `scoring`."""
    counts: list[int] = []  # the driver tries them in one process, so that it warms up once

    def side(run: RunFolder) -> Figure:
        _found(bench, "fuxictr")
        threads = counts or sorted({1, run.config["trainer"]["threads"]}, reverse=True)
        given = inputs.encoded(bench, run), json.dumps(run.config), *threads
        finished = _in_fuxictr(bench, task, *given)
        rate, counts[:], logloss = (finished.answer[key] for key in ("rate", "threads", "logloss"))
        return Figure(rate, "rows/s", logloss, finished.memory_mb, plural(counts[0], "thread"))

    return side


def fuxictr_prepare(bench: Bench, run: RunFolder) -> Figure:
    _found(bench, "fuxictr")
    finished = _in_fuxictr(bench, "prepare", inputs.split_csv(bench, run), json.dumps(run.config))
    return Figure(finished.answer["seconds"], "s", memory_mb=finished.memory_mb)


def _rate(run: RunFolder, seconds: float) -> float:
    if not seconds:
        raise NotMeasured("too few rows for its clock")
    return run.result["train_rows"] * run.config["trainer"]["epochs"] / seconds


def _ffm_train(bench: Bench, run: RunFolder, threads: int, folder: Path) -> tuple[Finished, Figure]:
    program, text = _found(bench, "libffm") / "ffm-train", inputs.libffm_text(bench, run)
    sizes = "-k", run.config["model"]["embed_dim"], "-t", run.config["trainer"]["epochs"]
    files = "-p", text / "valid", text / "train", "model"
    finished = bench.execute(program, *sizes, "-s", threads, *files, cwd=folder)
    # Its last line: the epoch, two losses, and the time so far in training alone.
    logloss, seconds = map(float, finished.output.split()[-2:])
    return finished, Figure(_rate(run, seconds), "rows/s", logloss, finished.memory_mb)


def libffm(bench: Bench) -> Side:
    folder = bench.fresh()  # where it keeps the rows in its binary form
    return _at_best_threads(lambda run, threads: _ffm_train(bench, run, threads, folder)[1])


def libffm_whole(bench: Bench) -> Side:
    def measure(run: RunFolder, threads: int) -> Figure:
        finished, figure = _ffm_train(bench, run, threads, bench.fresh())
        return finished.timed(logloss=figure.logloss)

    return _at_best_threads(measure)


def libffm_predict(bench: Bench) -> Side:
    folder = bench.fresh()

    def side(run: RunFolder) -> Figure:
        if not (folder / "model").exists():
            _ffm_train(bench, run, run.config["trainer"]["threads"], folder)
        program, rows = _found(bench, "libffm") / "ffm-predict", inputs.libffm_text(bench, run)
        return bench.execute(program, rows / "all", "model", "scores", cwd=folder).timed()

    return side


def xlearn(bench: Bench) -> Side:
    folder = bench.fresh()
    execute = partial(bench.execute, cwd=folder, USER="benchmark")  # it aborts without a USER

    def measure(run: RunFolder, threads: int) -> Figure:
        programs, text = _found(bench, "xlearn"), inputs.libffm_text(bench, run)
        sizes = "-k", run.config["model"]["embed_dim"], "-e", run.config["trainer"]["epochs"]
        both = "-nthread", threads, "-l", folder / "log"
        # Validated apart, since its clock would count that as training.
        train = programs / "xlearn_train", text / "train", "-s", 2, "-m", "model", *sizes, *both
        trained = execute(*train)
        score = programs / "xlearn_predict", text / "valid", "model", "-o", "scores", *both
        logloss = re.search(r"loss is: *([\d.]+)", execute(*score).output)[1]
        epochs = re.findall(r"%.*\s([\d.]+)\s*$", trained.output, re.MULTILINE)
        rate = _rate(run, sum(map(float, epochs)))
        return Figure(rate, "rows/s", float(logloss), trained.memory_mb)

    return _at_best_threads(measure)


def literal(bench: Bench, run: RunFolder) -> Figure:
    """The model's formulas as they are printed, in plain PyTorch on our run's device."""
    answer = bench.driver("literal.py", inputs.encoded(bench, run), json.dumps(run.config)).answer
    return Figure(answer["rate"], "rows/s", answer["logloss"])
