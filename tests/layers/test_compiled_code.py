"""The cache of compiled code, in a copy of the package that each test may edit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ctrbench
from ctrbench.data.synthetic import write_criteo
from ctrbench.runs.folder import RunFolder

PROBE = """
import numpy as np
from ctrbench.jit import compiled
from ctrbench.kernels import (
    tiles,
)

@compiled
def product(left):
    out, right = tiles.buffer(1, 1, left), tiles.buffer(1, 1, left)
    out[0, 0], right[0, 0] = 10, 3
    tiles.add_product(out, left, right, 1)
    return out[0, 0]

print(product(np.full((1, 1), 2.0)), "loaded" if product.stats.cache_hits else "compiled")
"""
# Needs no torch and compiles nothing, which makes it quick.
FOLDER = "from ctrbench.data.doubling import double; print(double.stats.cache_path)"


@pytest.fixture
def package(tmp_path, monkeypatch):
    source, copy = Path(ctrbench.__file__).parent, tmp_path / "ctrbench"
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "kernels/probe.py").write_text(PROBE)
    (copy / "data/doubling.py").write_text(
        "from ctrbench.jit import compiled\n@compiled\ndef double(x): return 2 * x\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return copy


def python(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return (done.stdout + done.stderr).strip()


def test_an_edit_to_a_file_that_a_kernel_only_calls_changes_its_result(package):
    assert python("import ctrbench.kernels.probe") == "16.0 compiled"
    with (package / "kernels/dense.py").open("a") as unrelated:
        unrelated.write("# edited\n")
    assert python("import ctrbench.kernels.probe") == "16.0 loaded"

    simd = package / "kernels/simd.py"  # which the probe reaches only through tiles.py
    simd.write_text(simd.read_text().replace("builder.fadd(", "builder.fsub("))
    assert python("import ctrbench.kernels.probe") == "-4.0 compiled"


def test_another_processor_has_its_own_code(package):
    other = "import llvmlite.binding as llvm; llvm.get_host_cpu_features = llvm.FeatureMap; "
    assert python(FOLDER) == python(FOLDER) != python(other + FOLDER)


def test_old_code_is_removed_from_the_folder_that_the_user_chose(package, tmp_path):
    chosen = tmp_path / "chosen"
    show_setting = "; import numba; print(numba.config.CACHE_DIR)"
    folder, setting = python(FOLDER + show_setting, NUMBA_CACHE_DIR=str(chosen)).splitlines()
    assert Path(folder).is_relative_to(chosen)
    assert setting == str(chosen)

    current = Path(folder).parent
    for age in range(20):
        (current.parent / f"old-{age}").mkdir()
        os.utime(current.parent / f"old-{age}", (0, 1000 - age))
    (current / "mark").touch()
    os.utime(current, (0, 0))
    python(FOLDER, NUMBA_CACHE_DIR=str(chosen))
    kept = {path.name for path in current.parent.iterdir()}
    assert kept == {current.name, *(f"old-{age}" for age in range(7))}
    assert (current / "mark").exists()


def test_a_read_only_installation_works(package, tmp_path):
    # Files where the folders would go stop even root, whom permissions do not.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    assert Path(python(FOLDER)).is_relative_to(tmp_path / "home")

    shutil.rmtree(tmp_path / "home")
    (tmp_path / "home").touch()
    result, warning = python("import ctrbench.kernels.probe").splitlines()
    assert result == "16.0 compiled"
    assert "NUMBA_CACHE_DIR" in warning


def test_the_run_that_compiles_gives_the_same_numbers_as_the_next(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_criteo(Path("clicks.txt"), 1500)
    words = ["model=ffm", "data.path=clicks.txt", "trainer.epochs=1", "trainer.batch_size=256"]
    words += ["trainer.threads=1", "device=cpu"]
    for _ in range(2):
        python(f"from ctrbench.cli import main; exit(main({words}))", NUMBA_CACHE_DIR="empty")
    first, second = (RunFolder(run).result["metrics"] for run in Path("outputs").iterdir())
    assert first == second
