import errno
import json
import logging
import math
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ctrbench.errors import Diverged, RunError, UserError
from ctrbench.report.summary import summary
from ctrbench.runs import predictions
from ctrbench.runs.folder import RunFolder

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc or /dev/full")

CONFIG = {"model": {"name": "ffm"}, "data": {"name": "clicks"}, "seed": 1}


@pytest.fixture
def folder(tmp_path):
    return RunFolder.create(tmp_path, CONFIG)


def test_runs_of_one_second_get_their_own_folders_whatever_the_names(tmp_path):
    paths = {
        RunFolder.create(tmp_path, CONFIG | {"data": {"name": "../클릭 a=b"}}).path
        for _ in range(50)
    }
    assert paths == set(tmp_path.iterdir())
    assert len(paths) == 50


def test_a_parent_that_cannot_be_written_to_is_named(tmp_path):
    (tmp_path / "outputs").write_text("a file")
    with pytest.raises(UserError, match=r"cannot record a run in .*outputs"):
        RunFolder.create(tmp_path / "outputs", CONFIG)


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (Diverged("NaN at step 5"), "diverged", "NaN at step 5"),
        (KeyError("site"), "failed", "KeyError: 'site'"),
        (KeyboardInterrupt(), "interrupted", "stopped by Ctrl-C or a signal"),
    ],
)
def test_the_way_a_run_ends_is_recorded_and_a_resume_clears_it(folder, error, status, message):
    with pytest.raises(type(error)), folder.recording():
        logging.getLogger("ctrbench.training").info("first try")
        raise error
    assert (folder.result["status"], folder.result["error"]) == (status, message)
    with folder.recording():
        logging.getLogger("ctrbench.training").info("second try")
        assert RunFolder(folder.path).result["status"] == "running"
    assert (folder.result["status"], folder.result["error"]) == ("done", None)
    log = (folder.path / "run.log").read_text()
    assert "first try" in log
    assert "second try" in log
    assert ("Traceback" in log) == (status != "interrupted")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_live_run_cannot_be_taken_over_and_a_killed_one_reads_as_interrupted(folder, stop):
    code = (
        "import sys; from ctrbench.runs.folder import RunFolder\n"
        "with RunFolder(sys.argv[1]).recording(): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code, folder.path], **pipes) as process:
        process.stdout.readline()
        assert folder.result["status"] == "running"
        if stop == signal.SIGKILL:
            with pytest.raises(UserError, match="still running"), folder.recording():
                pass
        process.send_signal(stop)
        process.wait()
    assert folder.result["status"] == "interrupted"
    stored = json.loads((folder.path / "result.json").read_text())["status"]
    assert stored == ("running" if stop == signal.SIGKILL else "interrupted")


def test_updates_merge_and_stay_strict_json(folder):
    folder.update(timing={"prepare_s": np.float32(2)})
    folder.update(timing={"train_s": math.inf})
    folder.write_history([{"step": 5, "train_loss": math.nan}])
    assert folder.result["timing"] == {"prepare_s": 2.0, "train_s": None}
    assert folder.history == [{"step": 5, "train_loss": None}]


def test_a_config_reads_back_as_written(tmp_path):
    data = {"name": "x", "label": "${oc.env:HOME}", "ignore": ["no", "007", "클릭"]}
    config = CONFIG | {"data": data, "lr": 1e-5, "limit": math.inf}
    assert RunFolder.create(tmp_path, config).config == config


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 1, "sta', "cut short or damaged"),
        ("", "cut short or damaged"),
        ('{"format": 3}', "upgrade ctrbench"),
        ('{"accuracy": 0.9}', "not the result of a ctrbench run"),
    ],
)
def test_a_result_that_cannot_be_read_names_its_cause(folder, content, message):
    (folder.path / "result.json").write_text(content)
    with pytest.raises(UserError, match=message):
        _ = folder.result


def test_a_config_cannot_run_code(folder):
    (folder.path / "config.yaml").write_text("seed: !!python/object/apply:os.getpid []")
    with pytest.raises(UserError, match="damaged"):
        _ = folder.config


def test_predictions_open_in_pandas_and_keep_confident_scores_apart(folder, monkeypatch):
    monkeypatch.setattr(predictions, "_ROW_GROUP", 3)
    logits = np.float32([-1000, 0, 20, 21])
    folder.write_predictions("test", np.float32([0, 1, 1, 0]), logits, np.ones(4), np.arange(4))
    frame = pd.read_parquet(folder.predictions_path("test"))
    assert list(frame) == ["label", "logit", "probability", "weight", "group"]
    assert frame.label.tolist() == [0, 1, 1, 0]
    assert frame.probability.tolist()[:2] == [0, 0.5]
    assert frame.probability[2] < frame.probability[3] < 1
    assert folder.predictions("test", "logit")["logit"].tolist() == logits.tolist()


@linux_only
def test_a_full_disk_keeps_a_finished_run(folder, monkeypatch, caplog):
    write, write_text = predictions.write, Path.write_text

    def write_if_there_is_room(path, *arguments, **options):
        full = (folder.path / ".reserve").exists()
        return write_text(Path("/dev/full") if full else path, *arguments, **options)

    (folder.path / "run.log").symlink_to("/dev/full")
    with folder.recording():
        monkeypatch.setattr(predictions, "write", lambda _, *columns: write("/dev/full", *columns))
        monkeypatch.setattr(Path, "write_text", write_if_there_is_room)
        folder.write_predictions("test", np.ones(2), np.ones(2))
        folder.update(metrics={"test": {"auc": 0.75}})
    assert folder.result["status"] == "done"
    assert folder.result["metrics"]["test"]["auc"] == 0.75
    assert "predictions were not saved" in caplog.text


def test_a_full_disk_in_training_says_how_to_go_on(folder):
    with pytest.raises(RunError, match="ctrbench resume"), folder.recording():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert folder.result["status"] == "failed"


@linux_only
def test_peak_memory_leaves_out_the_earlier_jobs_of_a_sweep(tmp_path):
    peaks = []
    for size in (200_000_000, 0):
        with RunFolder.create(tmp_path, CONFIG).recording() as folder:
            np.ones(size, np.uint8)
        peaks.append(folder.result["peak_memory_mb"])
    assert peaks[0] > peaks[1] + 150


def test_the_summary_gives_metrics_costs_and_the_reason_for_a_gap(folder):
    valid = {"auc": 0.75521, "logloss": 0.4631, "ne": 0.85, "calibration": 1.01, "rows": 6000}
    with folder.recording():
        folder.update(
            seed=0,
            parameters=1234567,
            metrics={"valid": valid, "test": valid | {"auc": None, "note": "no clicks"}},
            timing={"prepare_s": 0.2, "train_s": 130, "train_rows_per_s": 22000.4},
        )
    lines = summary(folder).splitlines()
    assert lines[0] == "ffm on clicks, seed 0: done"
    assert lines[3].split() == ["valid", "0.7552", "0.4631", "0.8500", "1.0100", "6,000"]
    assert lines[4].split()[:2] == ["test", "-"]
    assert "test: no clicks" in lines
    assert "Data ready in 0.2 s, trained in 2.2 min, 22,000 rows/s" in lines
