"""Runs that an earlier version wrote. If one no longer opens, neither do users' own."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import ctrbench
from ctrbench.runs.folder import FORMAT, RunFolder

STORED = Path(__file__).parent / "stored"
RUNS = sorted(file.parent for file in STORED.glob("*/*/result.json"))


@pytest.fixture
def folder(command):
    return shutil.copytree(STORED / "format-1", Path("stored"))


@pytest.mark.xfail(strict=True, reason="format 2 is stored when it is released")
def test_the_current_format_has_stored_runs():
    assert {STORED / f"format-{FORMAT}" / model for model in ("xdeepfm", "ffm")} <= set(RUNS)


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_run_gives_its_recorded_scores(command, run):
    rows, run = run.parent / "test.csv", shutil.copytree(run, Path("run"))
    recorded = pd.read_parquet(run / "predictions_test.parquet").probability.to_numpy()
    frame = pd.read_csv(rows, dtype=str, keep_default_na=False)
    assert ctrbench.load(run).predict(frame) == pytest.approx(recorded, abs=1e-6)
    assert command("predict", run, rows, "--out", "scores.csv").status == 0
    assert pd.read_csv("scores.csv").probability.to_numpy() == pytest.approx(recorded, abs=1e-6)

    found = json.loads(command("evaluate", run, rows, "--format", "json").out)
    expected = RunFolder(run).result["metrics"]["test"]["logloss"]
    assert found["logloss"] == pytest.approx(expected, abs=1e-6)
    assert f"{expected:.4f}" in command("resume", run).out
    assert command("importance", run, rows, "--repeats", "2", "--plot", "plot.svg").status == 0


def test_stored_runs_are_ranked_together(folder):
    found = ctrbench.compare(folder)
    assert (sorted(found.model), list(found["rank"])) == (["ffm", "xdeepfm"], [1, 2])
    assert found.delta_auc_low.notna().any()


def uses(folder):
    run, rows = folder / "ffm", folder / "test.csv"
    own = ["data=table", f"data.path={rows}", "data.label=click", "model=ffm", "model.embed_dim=2"]
    return [
        ["predict", run, rows, "--out", "scores.csv"],
        ["evaluate", run, rows],
        ["importance", run, rows],
        ["export", run, "--onnx", "model.onnx"],
        [*own, f"init_from={run}"],
    ]


def test_every_command_says_that_a_newer_format_needs_an_upgrade(command, folder):
    file = folder / "ffm/result.json"
    file.write_text(json.dumps({"format": FORMAT + 1, "layout": "unknown today"}))
    for words in [*uses(folder), ["resume", folder / "ffm"]]:
        result = command(*words)
        assert (result.status, "upgrade ctrbench" in result.err) == (2, True), words
    assert "upgrade ctrbench" in " ".join(command("compare", folder).out.split())


@pytest.mark.parametrize(
    "trap", ["trap.Model", "ctrbench.__main__.sys.exit", "!!python/object/apply:os.mkdir [sprung]"]
)
def test_no_command_runs_code_that_a_folder_names(command, folder, trap, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("trap.py").write_text("import os; os.mkdir('sprung')")
    config = folder / "ffm/config.yaml"
    text = config.read_text().replace("ctrbench.models.ffm.FFM", trap)
    config.write_text(text.replace("name: ffm", "name: mine"))
    assert [command(*words).status for words in uses(folder)] == [2] * 5
    command("compare", folder)
    RunFolder(folder / "ffm").update(status="interrupted")
    assert command("resume", folder / "ffm").status == 2
    assert not Path("sprung").exists()
