"""Runs whose data, settings or own files change after they began."""

import errno
import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import pytest

import ctrbench
from ctrbench import files
from ctrbench.runs.folder import RunFolder

STORED = Path(__file__).parents[1] / "inference" / "stored" / "format-1"
NEEDED = ["encoder.json", "feature_dict.json", "vocabularies.arrow", "weights.safetensors"]
CHILD = ["data=table", "data.path=log.csv", "data.label=click", "model=lr"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def contents(run):
    return {file.name: file.read_bytes() for file in run.path.iterdir()}


def flip(file, at):
    content = bytearray(file.read_bytes())
    content[at] ^= 1
    file.write_bytes(content)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def refusal(command, run):
    before, refused = contents(run), command("resume", run.path)
    assert (refused.status, contents(run)) == (2, before)
    return refused.err


def test_reordered_columns_are_refused_until_they_are_put_back(command, train, clicks, monkeypatch):
    run = train(stop_at=12)
    saved = (run.path / "encoder.json").stat()
    clicks[["ad", "site", "click"]].to_csv("log.csv", index=False)
    assert "put it back to 'site', 'ad'" in refusal(command, run)
    clicks.to_csv("log.csv", index=False)
    monkeypatch.setenv("CTRBENCH_CACHE", "another cache")
    assert command("resume", run.path).status == 0
    assert run.result["metrics"] == train().result["metrics"]
    assert (run.path / "encoder.json").stat().st_mtime_ns == saved.st_mtime_ns


def test_another_encoding_of_the_same_rows_is_refused(command, train):
    run = train(stop_at=12)
    config = run.config | {"data": run.config["data"] | {"min_count": 80}}
    run.write_config(config)
    run.update(settings=config)
    assert "encoded otherwise in 'site', 'ad'" in refusal(command, run)


def test_an_edited_setting_is_named_but_data_may_move(command, train):
    run = train(stop_at=12)
    edit(config := run.path / "config.yaml", "batch_size: 256", "batch_size: 64")
    assert "trainer.batch_size is 64, but the run was made with 256" in refusal(command, run)
    edit(config, "batch_size: 64", "batch_size: 256  # as it was")
    edit(config, "log.csv", str(Path("log.csv").rename("moved.csv")))
    assert command("resume", run.path).status == 0
    edit(config, "seed: 1", "seed: 2")
    assert "seed is 2" in command("evaluate", run.path, "moved.csv").err
    assert ctrbench.compare().status.tolist() == ["unreadable"]


def test_a_replaced_parent_is_refused(command, train, clicks):
    parent, other = train().path, train("seed=2").path
    clicks.assign(ad=clicks.ad.str.replace("a", "b")).to_csv("log.csv", index=False)
    run = train(f"init_from={parent}", stop_at=12)
    parent.rename("kept")
    other.rename(parent)
    assert "has other weights now" in refusal(command, run)
    edit(run.path / "config.yaml", str(parent), "kept")
    assert command("resume", run.path).status == 0


def test_an_unfinished_run_of_format_1_resumes_on_its_own_split(command):
    rows = runpy.run_path(STORED.parents[1] / "store_runs.py")["synthetic_rows"](460)
    rows[:400].to_csv("train.csv", index=False)
    rows[400:].to_csv("test.csv", index=False)
    run = RunFolder(shutil.copytree(STORED / "ffm", "run"))
    before = run.result["metrics"]["test"]
    run.update(status="interrupted")
    assert command("resume", run.path).status == 0
    assert run.result["metrics"]["test"] == pytest.approx(before, abs=1e-4)


@pytest.mark.parametrize("name", [*NEEDED, "score_check.safetensors"])
def test_one_flipped_bit_is_refused_by_loading_and_by_a_warm_start(command, train, name):
    run = train()
    flip(run.path / name, -9)
    for words in (["evaluate", run.path, "log.csv"], [*CHILD, f"init_from={run.path}"]):
        refused = command(*words)
        assert (refused.status, f"{name} is cut short, damaged" in refused.err) == (2, True)


@pytest.mark.parametrize("where", ["tensors", "notes", "vocabulary"])
def test_one_flipped_bit_is_refused_by_a_resume(command, train, where):
    run = train(stop_at=12)
    file = run.path / "vocabularies.arrow" if where == "vocabulary" else run.checkpoint
    whole = file.read_bytes()
    flip(file, whole.index(b": 10,") + 3 if where == "notes" else -9)
    refused = command("resume", run.path)
    assert (refused.status, f"{file} is" in refused.err) == (2, True)
    file.write_bytes(whole)
    assert command("resume", run.path).status == 0


def test_a_checksum_covers_every_piece(tmp_path):
    (file := tmp_path / "large").write_bytes(content := bytes(33 << 20))
    assert files.checksum(file) == files.memory_checksum(memoryview(content))
    flip(file, -1)
    assert files.checksum(file) != files.memory_checksum(memoryview(content))


@posix_only
@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_every_file_follows_the_umask(train, umask):
    before = os.umask(umask)
    try:
        runs = train(), train(stop_at=12)
    finally:
        os.umask(before)
    modes = {file.stat().st_mode & 0o777 for run in runs for file in run.path.glob("[!.]*")}
    assert modes == {0o666 & ~umask}


@pytest.mark.parametrize("name", NEEDED)
def test_an_unreadable_file_is_not_called_damaged(command, train, monkeypatch, name):
    def open_unless_private(path, *arguments, opened=Path.open, **options):
        if path.name == name:  # a real mode would not stop the superuser
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return opened(path, *arguments, **options)

    runs = train().path, shutil.copytree(STORED / "ffm", "stored")
    monkeypatch.setattr(Path, "open", open_unless_private)
    for run in runs:
        refused = command("evaluate", run, "log.csv").err
        assert f"{name}: Permission denied" in refused and "damaged" not in refused


@posix_only
def test_a_run_is_on_the_disk_before_it_says_done(train, monkeypatch):
    synced = {"running": set(), "done": set()}

    def note(descriptor):
        for file in Path().glob("outputs/[0-9]*/result.json"):
            synced[json.loads(file.read_bytes())["status"]].add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", note)
    run = train().path
    assert {path.stat().st_ino for path in (*run.glob("[!.]*"), run.parent)} <= synced["running"]
    assert run.stat().st_ino in synced["done"]
