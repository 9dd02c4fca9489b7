"""Workloads that time whole commands."""

import sys
from functools import partial

from benchmarks import inputs, peers
from benchmarks.bench import CTRBENCH, Bench
from benchmarks.table import Figure
from benchmarks.training import FFM, PAPER, SMALL
from ctrbench.runs.folder import RunFolder

FFM_EPOCH = ["model=ffm", "model.embed_dim=4", "trainer.epochs=1"]


def _warm_up(bench: Bench, *models: list[str]) -> None:
    """Have the kernels compiled, as they are from an installation's second run on."""
    for words in models:
        bench.train(*words, *inputs.criteo(bench, 5000))


def _from_raw_file(bench: Bench, *words: str) -> Figure:
    run, finished = bench.train(*words, cold=True)
    return finished.timed(logloss=run.history[-1]["valid_logloss"], run=run)


def _encoding(bench: Bench, rows: int, _: object = None) -> Figure:
    run, _ = bench.train("model=lr", "trainer.epochs=1", *inputs.criteo(bench, rows), cold=True)
    result = run.result
    return Figure(result["timing"]["prepare_s"], "s", memory_mb=result["peak_memory_mb"], run=run)


def prepare(bench: Bench) -> None:
    """raw text to encoded splits, against FuxiCTR"""
    others = {"FuxiCTR": partial(peers.fuxictr_prepare, bench)}
    bench.line(f"**prepare**, {bench.rows:,} rows", partial(_encoding, bench, bench.rows), others)


def whole(bench: Bench) -> None:
    """the whole command, from a raw file and an empty cache to the result"""
    _warm_up(bench, SMALL, FFM)
    data, timed = inputs.criteo(bench, bench.rows), partial(_from_raw_file, bench)
    others = {"libffm, from encoded text": peers.libffm_whole(bench)}
    bench.line(f"whole command, ffm, {bench.rows:,} rows", partial(timed, *FFM, *data), others)
    bench.line(f"whole command, small, {bench.rows:,} rows", partial(timed, *SMALL, *data))
    for model in ("model=xdeepfm", "model=ffm"):
        bench.line(f"`ctrbench {model} data=criteo`, no data", partial(timed, model, "data=criteo"))


def startup(bench: Bench) -> None:
    """--help, and the time to a cached run's first step"""
    bench.line("`ctrbench --help`", lambda: bench.execute(CTRBENCH, "--help").timed())
    import_torch = sys.executable, "-c", "import os, torch; os._exit(0)"
    others = {"`import torch`": lambda _: bench.execute(*import_torch).timed()}
    for name, model in {"small": SMALL, "ffm": FFM}.items():
        words = [*model, "device=cpu", *inputs.criteo(bench, bench.rows)]
        step = partial(bench.driver, "first_step.py", *words)
        step()  # fills the caches
        bench.line(f"to the first step, {name}", lambda step=step: step().timed(), others)


def sweep(bench: Bench) -> None:
    """what each job after a sweep's first costs besides its training"""
    words = ["-m", *SMALL, "device=cpu", *inputs.criteo(bench, 5000)]
    _warm_up(bench, SMALL)

    def untrained_seconds(jobs: int) -> float:
        folder = bench.fresh()
        seconds = bench.execute(CTRBENCH, *words, f"seed=range({jobs})", cwd=folder).seconds
        runs = (RunFolder(result.parent) for result in folder.rglob("result.json"))
        return seconds - sum(run.result["timing"]["train_s"] for run in runs)

    def overhead() -> Figure:
        return Figure((untrained_seconds(12) - untrained_seconds(2)) / 10, "s")

    bench.line("sweep, each further job, without its training steps", overhead)


def compare(bench: Bench) -> None:
    """ctrbench compare on 12 and 500 small runs, and on 12 with Criteo's 4.6M test rows"""

    def timed(*words: object) -> Figure:
        return bench.execute(CTRBENCH, "compare", *words).timed()

    small, large = bench.rows // 100, bench.rows * 46 // 10
    for runs, rows in [(12, small), (500, small), (12, large)]:
        folder = inputs.finished_runs(bench, runs, rows)
        title = f"compare, {runs} runs of {rows:,} test rows"
        bench.line(title, partial(timed, folder))
        bench.line(f"{title}, with its page", partial(timed, folder, "--html", "report.html"))


def _trained(bench: Bench, words: list[str]) -> RunFolder:
    """A run that outlasts the line in which it is first used."""
    run, _ = bench.train(*words)
    return RunFolder(run.path.rename(bench.scratch / run.path.name))


def predict(bench: Bench) -> None:
    """scoring raw rows with the command and from Python, and latency"""
    raw, few = (inputs.criteo_file(bench, rows) for rows in (bench.rows, bench.rows // 10))
    ffm = _trained(bench, FFM_EPOCH + inputs.criteo(bench, bench.rows))
    paper = _trained(bench, PAPER + inputs.criteo(bench, bench.rows // 10))

    def command() -> Figure:
        return bench.execute(CTRBENCH, "predict", ffm.path, raw, "--out", "out.csv").timed(run=ffm)

    def from_python(run: RunFolder, rows: int) -> Figure:
        finished = bench.driver("score_frame.py", run.path, few, rows)
        value, unit = (rows / finished.answer, "rows/s")
        if rows <= 100:
            value, unit = 1000 * finished.answer, "ms"
        return Figure(value, unit, memory_mb=finished.memory_mb, run=run)

    others = {"ffm-predict, encoded text": peers.libffm_predict(bench)}
    bench.line(f"predict, ffm, {bench.rows:,} raw rows", command, others)
    others = {"FuxiCTR, encoded rows": peers.fuxictr(bench, "scoring")}
    ours = partial(from_python, paper, bench.rows // 10)
    bench.line("predict, paper, raw rows from Python", ours, others)
    for name, run in {"ffm": ffm, "paper": paper}.items():
        for rows in (1, 100):
            bench.line(f"latency, {name}, batch of {rows}", partial(from_python, run, rows))


def _at_scale(bench: Bench, rows: int, _: object = None) -> Figure:
    run, finished = bench.train(*FFM_EPOCH, *inputs.criteo(bench, rows), cold=True)
    result = run.result
    note = (
        f"prepare {result['timing']['prepare_s']:.0f} s; {finished.private_mb:,.0f} MB private, "
        f"for {4 * result['parameters'] / 1e6:,.0f} MB of weights"
    )
    return finished.timed(logloss=result["metrics"]["valid"]["logloss"], note=note)


def _against_fewer(bench: Bench, title: str, measure: partial[Figure], times: int) -> None:
    others = {f"ctrbench, {bench.rows:,} rows": partial(measure, bench.rows)}
    rows = times * bench.rows
    bench.line(f"{title}, {rows:,} rows", partial(measure, rows), others)


def scale(bench: Bench) -> None:
    """encoding twice the rows, and an epoch of ffm from raw text on ten times the rows"""
    _warm_up(bench, FFM_EPOCH)
    _against_fewer(bench, "prepare", partial(_encoding, bench), 2)
    _against_fewer(bench, "raw text to test AUC, ffm", partial(_at_scale, bench), 10)


def fullsize(bench: Bench) -> None:
    """the same at Criteo's size, 46 times the rows (about 35 GB of disk)"""
    _warm_up(bench, FFM_EPOCH)
    _against_fewer(bench, "raw text to test AUC, ffm", partial(_at_scale, bench), 46)


def memory(bench: Bench) -> None:
    """peak private memory with a fixed vocabulary, on ten times the rows"""

    def peak(rows: int, _: object = None) -> Figure:
        words = *FFM_EPOCH, "data.hash_buckets=2000", *inputs.criteo(bench, rows)
        run, trained = bench.train(*words, cold=True)
        raw = inputs.criteo_file(bench, rows)
        scored = bench.execute(CTRBENCH, "predict", run.path, raw, "--out", "out.parquet")
        return Figure(trained.private_mb, "MB", note=f"predict: {scored.private_mb:,.0f} MB")

    _warm_up(bench, FFM_EPOCH)
    _against_fewer(bench, "private memory, ffm with a fixed vocabulary", partial(peak), 10)
