"""What each command does. A docstring is its line in `--help`.

Each imports what it needs when it is called, so that none waits for another's libraries.
"""

import json
import logging
import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import ctrbench
from ctrbench.config import Places
from ctrbench.errors import UserError

if TYPE_CHECKING:
    from ctrbench.inference.trained import TrainedModel

log = logging.getLogger(__name__)


def train(words: list[str], multirun: bool, cfg: str | None, version: bool, places: Places) -> None:
    if version:
        print("ctrbench", ctrbench.__version__)
    else:
        from ctrbench.cli import training

        training.start(words, multirun, cfg, places)


def auto(words: list[str], minutes: float | None, places: Places) -> None:
    """Train several models on your data, and blend the best."""
    started = time.monotonic()
    from ctrbench.cli import training

    training.auto(words, minutes, places, started)


def compare(
    paths: list[Path], format: str, baseline: str | None, html: Path | None, metric: str
) -> None:
    """Rank runs, and say which differences are real."""
    from ctrbench.report.comparison import render

    print(render(paths, format, baseline, html, metric))


def ensemble(paths: list[Path], outputs: Path, config_dir: Path | None) -> None:
    """Blend finished runs into one run."""
    from ctrbench.ensemble.run import ensemble_run, find_candidates
    from ctrbench.report.summary import summary

    print(summary(ensemble_run(find_candidates(paths), outputs.expanduser(), config_dir)))


def inspect(words: list[str], save: str | None, places: Places) -> None:
    """Describe a data set, look for leaks, and print its schema."""
    from ctrbench.cli.inspection import inspect

    inspect(words, save, places)


def predict(
    run: Path,
    file: Path,
    out: Path,
    keep: list[str],
    device: str,
    reading: list[str],
    config_dir: Path | None,
) -> None:
    """Write a click probability for each row of a file."""
    _let_idle_threads_sleep()
    from ctrbench.inference.predict import predict
    from ctrbench.report import text

    unseen = predict(_opened(run, device, reading, config_dir), file, out, keep)
    print(f"Scored {text.plural(unseen.rows, 'row')} into {out}", unseen.report(), sep="\n")


def evaluate(
    run: Path,
    file: Path,
    by: str | None,
    format: str,
    device: str,
    reading: list[str],
    config_dir: Path | None,
) -> None:
    """Measure a run on a labelled file, overall and by slice."""
    _let_idle_threads_sleep()
    from ctrbench.inference.evaluate import evaluate, table

    found = evaluate(_opened(run, device, reading, config_dir), file, by)
    print(_json(found) if format == "json" else table(found))


def importance(
    run: Path,
    file: Path | None,
    rows: int,
    repeats: int,
    plot: Path | None,
    format: str,
    device: str,
    reading: list[str],
    config_dir: Path | None,
) -> None:
    """Rank the fields by how much a run depends on them."""
    from ctrbench.inference.importance import importance
    from ctrbench.inference.output import writable
    from ctrbench.report import importance as report

    if reading and not file:
        raise UserError(f"{reading[0]} says how to read a FILE; name one, or drop it")
    model, plot = _opened(run, device, reading, config_dir), plot or run / "importance.png"
    report.check_plot_name(plot)
    target = writable(plot, model.folder)
    found = importance(model, file, rows, repeats)
    print(_json(asdict(found)) if format == "json" else report.table(found))
    report.plot(found, target)
    log.info("Plot: %s", plot)


def export(run: Path, onnx: Path, config_dir: Path | None) -> None:
    """Write a run's model as ONNX, with its encoder beside it."""
    from ctrbench.inference.export import encoder_folder, export_onnx

    difference = export_onnx(_opened(run, "cpu", [], config_dir), onnx)
    print(f"Wrote {onnx}; under onnxruntime its scores differ by at most {difference:.1e}")
    print(f"How raw rows become its input: {encoder_folder(onnx) / 'README.md'}")


def resume(path: Path, words: list[str], places: Places) -> None:
    """Continue an interrupted run or sweep in its own folder."""
    from ctrbench.cli import training

    training.resume(path, words, places)


def refit(run: Path, outputs: Path, config_dir: Path | None) -> None:
    """Train a run's recipe on all labelled rows, for deployment."""
    from ctrbench.cli import training

    training.refit(run.expanduser(), outputs.expanduser(), config_dir)


def download(name: str) -> None:
    """Fetch a public data set into ./data."""
    from ctrbench.data.download import download

    print(f"Saved in {download(name)}; train on it with data={name.lower()}")


def cache(action: str) -> None:
    """List or clear the encoded data sets."""
    from ctrbench.data.prepare import cache
    from ctrbench.report import text

    if action == "clear":
        print(f"Freed {cache.clear() / 2**20:,.1f} MB in {cache.root()}")
        return
    entries = cache.entries()
    rows = [
        [e.name, f"{e.rows:,}", f"{e.bytes / 2**20:,.1f}", f"{e.built:%Y-%m-%d %H:%M}", e.source]
        for e in entries
    ]
    if rows:
        lines = text.aligned([["data", "rows", "MB", "built", "from"], *rows], left={0, 3, 4})
        print(*lines, "", sep="\n")
    size = sum(entry.bytes for entry in entries) / 2**20
    print(f"{text.plural(len(rows), 'data set')}, {size:,.1f} MB, in {cache.root()}")


def _let_idle_threads_sleep() -> None:
    """Or torch's would spin on the cores that read the file. It must come before torch's import."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def _opened(run: Path, device: str, reading: list[str], config_dir: Path | None) -> "TrainedModel":
    from ctrbench.inference.trained import load

    model = load(run, device=device, config_dir=config_dir)
    if reading:
        from ctrbench.config.overrides import reading_options

        model.encoder.read_with(reading_options(reading))
    return model


def _json(content: object) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
