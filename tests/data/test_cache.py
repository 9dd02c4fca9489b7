import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ctrbench.data import dataset
from ctrbench.data.dataset import prepare
from ctrbench.data.prepare import cache
from ctrbench.errors import UserError

pytestmark = pytest.mark.usefixtures("cache_folder")


@pytest.fixture
def builds(caplog):
    caplog.set_level("INFO", "ctrbench")
    return lambda: caplog.text.count("rows/s")


def run_python(path, before="", after=""):
    program = (
        "import os, sys\nfrom ctrbench.data import dataset\n"
        f"from ctrbench.data.prepare import build\n{before}\n"
        f"dataset.prepare(dataset.DataSettings(path=sys.argv[1], label='click'))\n{after}"
    )
    return subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)


def test_the_same_contents_and_resolved_settings_are_encoded_once(clicks, load, save, builds):
    data = load(clicks)
    copy = load(path := save(clicks), name="mine")
    assert (copy.name, copy.settings.path) == ("mine", str(path))
    assert prepare(data.settings).settings == data.settings
    assert builds() == 1
    load(clicks, min_count=7)
    assert builds() == 2


def test_resolved_settings_rebuild_the_same_dataset(clicks, load, assert_same):
    data = load(clicks.assign(row=clicks.index), time="seen")
    cache.clear()
    assert_same(again := prepare(data.settings), data)
    assert again.settings == data.settings


def test_an_edit_is_noticed_even_with_the_same_size_and_mtime(clicks, load, save, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLED_NS", 0)
    before, stat = load(path := save(clicks)), path.stat()
    assert list(cache.root().glob("digests/*"))
    path.write_bytes(path.read_bytes().replace(b"news", b"mews"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert load(path).fingerprint != before.fingerprint


def test_eight_runs_on_a_cold_cache_encode_once(clicks, load, save, builds, assert_same):
    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(load, [save(clicks)] * 8)
    assert builds() == 1
    for other in others:
        assert_same(other, first)


@pytest.mark.parametrize("file", ["train.ids.npy", "manifest.json", "vocabularies.arrow"])
@pytest.mark.parametrize("tail", [b"", b"\x7f" * 16])
def test_a_damaged_entry_is_rebuilt(file, tail, clicks, load, builds):
    expected = load(clicks).train.ids.copy()
    damaged = cache.entries()[0].path / file
    stat = damaged.stat()
    damaged.write_bytes(damaged.read_bytes()[:-16] + tail)
    os.utime(damaged, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # a failing disk moves no time
    np.testing.assert_array_equal(load(clicks).train.ids, expected)
    assert builds() == 2


def test_a_killed_build_leaves_nothing_that_is_used_or_kept(clicks, load, save, cache_folder):
    kill = "build.leaks.leaks = lambda *_: os.kill(os.getpid(), 9)"
    assert run_python(path := save(clicks), before=kill).returncode == -signal.SIGKILL
    assert list(cache_folder.glob("drafts/*/*.npy"))
    assert not cache.entries()
    assert len(load(path).train) == 240
    assert not list(cache_folder.glob("drafts/*"))


def test_a_hit_imports_neither_pandas_nor_duckdb(clicks, load, save):
    load(path := save(clicks))
    done = run_python(path, after="print({'pandas', 'duckdb'} & set(sys.modules))")
    assert done.stdout == "set()\n", done.stderr


def test_a_file_that_changes_while_it_is_read_is_refused(clicks, load, save, monkeypatch):
    path, build = save(clicks), dataset.build

    def build_and_append(*arguments):
        built = build(*arguments)
        path.write_text(path.read_text() + "\n")
        return built

    monkeypatch.setattr(dataset, "build", build_and_append)
    with pytest.raises(UserError, match="changed while it was read"):
        load(path)
    assert not cache.entries()


def test_a_disk_that_takes_no_more_gets_a_message(clicks, load, save, cache_folder):
    load(clicks[:100])  # compiled code is saved before writing starts to fail
    path, limits = save(clicks), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(UserError, match=r"cannot write to the cache .* CTRBENCH_CACHE"):
            load(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(cache.entries()) == 1
    assert not list(cache_folder.glob("drafts/*"))


def test_a_cache_that_cannot_be_written_still_serves_what_it_has(clicks, load, cache_folder):
    load(clicks)
    (cache_folder / "drafts").rmdir()
    (cache_folder / "drafts").touch()  # unlike permissions, this stops root too
    assert len(load(clicks).train) == 240
    with pytest.raises(UserError, match="CTRBENCH_CACHE"):
        load(clicks[:200])


def test_clearing_spares_other_files_and_data_in_use(clicks, load, cache_folder):
    data = load(clicks)
    (mine := cache_folder / "encoded" / "notes.txt").write_text("mine")
    (entry,) = cache.entries()
    assert (entry.name, entry.rows) == ("table", 300)
    assert cache.clear() == entry.bytes
    assert (cache.entries(), mine.read_text()) == ([], "mine")
    assert data.train.ids.any()
    assert len(data.encoder.transform(clicks)[0]) == 300
