"""Whole runs that are killed, run out of disk, or are given awkward input."""

import errno
import json
import os
import re
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ctrbench.data.prepare import cache
from ctrbench.runs.folder import RunFolder

RUN = ["data=table", "data.path=log.csv", "data.label=click", "model=lr", "trainer.epochs=1"]


@pytest.fixture(autouse=True)
def log(command):
    """A synthetic log in the working folder, in which `site` drives the clicks."""
    random = np.random.default_rng(0)
    site = random.integers(4, size=2000)
    frame = pd.DataFrame({"site": site, "price": random.random(2000).round(4)})
    frame["click"] = (random.random(2000) < 0.1 + site / 4).astype(int)
    frame.to_csv("log.csv", index=False)
    return frame


def only_run(parent="outputs"):
    (path,) = Path(parent).glob("[0-9]*")
    return RunFolder(path)


def before_each_change(patch, action):
    """Every file of a run appears by a rename and goes by an unlink."""
    for name in ("rename", "replace", "unlink"):

        def changed(path, *arguments, change=getattr(Path, name), **options):  # noqa: B008
            if "outputs" in path.parts and path.exists():
                action()
            return change(path, *arguments, **options)

        patch.setattr(Path, name, changed)


def test_what_a_kill_leaves_at_any_moment_resumes_to_the_same_result(command, monkeypatch):
    moments = count()
    with monkeypatch.context() as patch:
        before_each_change(patch, lambda: shutil.copytree("outputs", f"killed/{next(moments)}"))
        assert command(*RUN).status == 0
    unbroken, left = only_run(), list(Path("killed").glob("*/[0-9]*"))
    assert len(left) > 10
    for run in map(RunFolder, left):
        had_trained = run.weights.exists() and run.result["status"] != "done"
        assert command("resume", run.path).status == 0
        assert run.result["metrics"] == unbroken.result["metrics"]
        assert run.weights.read_bytes() == unbroken.weights.read_bytes()
        assert not had_trained or run.result["resumed_from_step"] == run.history[-1]["step"]


@pytest.mark.parametrize("writes", range(0, 20, 2))
def test_a_disk_that_fills_at_any_moment_gets_one_message(writes, command, monkeypatch):
    done, write = count(), Path.write_text

    def write_until_full(path, *arguments, **options):
        if "outputs" in path.parts and next(done) >= writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", write_until_full)
        stopped = command(*RUN)
    if writes < 2:
        assert (stopped.status, list(Path("outputs").iterdir())) == (2, [])
        assert "has room" in stopped.err
    elif stopped.status:
        assert stopped.err.endswith(f"make room, then: ctrbench resume {only_run().path}\n")
        assert command("resume", only_run().path).status == 0
    assert writes < 2 or only_run().result["metrics"]["test"]["auc"] > 0.7


def test_an_id_damaged_deep_in_the_cache_stops_the_run_with_the_fix(command, monkeypatch):
    monkeypatch.setenv("CTRBENCH_CACHE", "cache")
    monkeypatch.setattr(cache, "piece_checksum", lambda *_: b"")  # as beyond a file's first piece
    command("inspect", *RUN[:3])
    stat = (file := cache.entries()[0].path / "train.ids.npy").stat()
    file.write_bytes(file.read_bytes()[:-4] + b"\x7f" * 4)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    stopped = command(*RUN)
    assert (stopped.status, only_run().result["status"]) == (1, "failed")
    assert "ctrbench cache clear" in stopped.err
    command("cache", "clear")
    assert command("resume", only_run().path).status == 0


@pytest.mark.parametrize("model", ["fm", "xdeepfm"])
def test_wild_numbers_and_empty_columns_train_under_defaults(model, command, log):
    cells = ["1.7e9", "-3", "0", "", "inf", "-inf", "1e308"]
    log.assign(wild=np.resize(cells, len(log)), empty=None).to_csv("log.csv", index=False)
    assert command(*RUN[:3], f"model={model}", "data.numeric=[empty]").status == 0
    assert only_run().result["metrics"]["test"]["ne"] < 0.9


def test_odd_paths_and_names_survive_training_and_scoring(command, log):
    names = {"site": "${oc.env:HOME}", "price": "가격.a[0]", "click": "is click?"}
    Path("클릭 a=b, c").mkdir()
    log.rename(columns=names).to_csv(path := "클릭 a=b, c/로그 [1].csv", index=False)
    words = [f"data.path='{path}'", "data.label=is click?", "data.numeric=['가격.a[0]']"]
    assert command("data=table", *words, *RUN[3:], "outputs=결과 a=b").status == 0
    run = only_run("결과 a=b")
    assert list(json.loads((run.path / "feature_dict.json").read_bytes())) == [*names.values()][:2]
    scored = command("predict", run.path, path, "--out", "점수, 1.csv", "--keep", names["site"])
    assert scored.status == 0
    assert pd.read_csv("점수, 1.csv")[names["site"]].equals(log.site)


def test_a_sweep_encodes_its_data_once(command, monkeypatch):
    monkeypatch.setenv("CTRBENCH_CACHE", "cache")
    small = ["trainer.epochs=1", "model.hidden_dim_list=[4]", "model.cin_width=2"]
    swept = command("-m", *RUN[:3], *small, "model.cin_depth=1,2,3,4")
    assert swept.out.endswith("4 done, 0 failed\n")
    assert len(re.findall(r"Encoded 2,000 rows in .* rows/s", swept.err)) == 1


def test_a_short_row_ends_the_command_with_its_line_and_leaves_nothing(command, monkeypatch):
    monkeypatch.setenv("CTRBENCH_CACHE", "cache")
    lines = Path("log.csv").read_text().splitlines()
    Path("log.csv").write_text("\n".join([*lines[:6], "1,0.5", *lines[7:]]))
    refused = command(*RUN)
    assert (refused.status, refused.err.count("\n")) == (2, 1)
    assert "log.csv, line 7: 2 cell(s) where there should be 3" in refused.err
    assert not cache.entries()
    assert not Path("outputs").exists()
