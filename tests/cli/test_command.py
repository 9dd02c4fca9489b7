import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from ctrbench.runs.folder import RunFolder

ROOT = Path(__file__).parents[2]


def test_a_run_leaves_one_folder_and_prints_only_its_summary(command, quick):
    result = command("model=lr", *quick, "seed=3", "outputs=my runs")
    assert result.status == 0, result.err
    (folder,) = Path("my runs").iterdir()
    assert list(Path().iterdir()) == [Path("my runs")]
    assert result.out.startswith("lr on criteo, seed 3: done")
    assert RunFolder(folder).result["overrides"]["seed"] == 3
    assert command("resume", folder).out == result.out
    assert command("resume", folder, "seed=4").status == 2
    assert "lr" in command("compare", "my runs", "--format", "csv").out


def test_a_missing_file_is_a_mistake_and_divergence_a_failure(command, quick):
    missing = command("model=lr", "data.path=absent.txt")
    assert (missing.status, missing.out) == (2, "")
    assert "absent.txt" in missing.err
    assert command("model=fm", *quick, "optimizer=sgd", "optimizer.lr=1e30").status == 1


def test_the_wrong_data_set_points_to_the_right_command(command):
    Path("clicks.csv").write_text("click,site\n1,a\n0,b\n")
    for words in (["data.path=clicks.csv"], ["data.path=clicks.csv", "data.label=click"]):
        assert "data=table" in command("model=lr", *words).err
    assert "ctrbench download frappe_x1" in command("model=lr", "data=frappe_x1").err


def test_version(command):
    assert command("--version").out == f"ctrbench {metadata.version('ctrbench')}\n"


@pytest.mark.parametrize("words", [["--help"], ["predict", "--help"], ["compare"]])
def test_quick_commands_import_nothing_heavy(words, tmp_path):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "ctrbench", *words],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "ctrbench.cli" in imported
    assert not imported & {"torch", "pandas", "sklearn", "matplotlib", "hydra"}
    assert done.returncode == (2 if words == ["compare"] else 0)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ctrbench res", ["resume"]),
        ("ctrbench model=ff", ["model=ffm"]),
        ("ctrbench -m model=fm,xd", ["model=fm,xdeepfm"]),
        ("ctrbench model=ffm model.em", ["model.embed_dim="]),
        ("ctrbench model=ffm model.cin", []),
        ("ctrbench inspect data.min", ["data.min_count="]),
        ("ctrbench compare --ht", ["--html"]),
        ("ctrbench model=nonsense model.", []),
    ],
)
def test_completion(command, monkeypatch, line, expected):
    monkeypatch.setenv("COMP_LINE", line)
    assert command("-sc", "query=fish").out.split() == expected


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_the_bash_script_completes_a_config(command):
    script = command("-sc", "install=bash").out
    ask = "COMP_LINE='ctrbench model=xd'; COMP_POINT=17; _ctrbench ctrbench; echo $COMPREPLY"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    found = subprocess.check_output(
        ["bash", "-c", f"{script}\n{ask}"], text=True, env=os.environ | {"PATH": path}
    )
    assert found == "xdeepfm\n"


def test_the_wheel_holds_every_module_config_and_template(tmp_path):
    # Built from a copy, so that no earlier build's list of files can hide a gap.
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "ctrbench", tmp_path / "ctrbench", ignore=ignored)
    expected = {
        path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()
    }
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert "ctrbench/conf/model/xdeepfm.yaml" in expected
    assert expected - set(zipfile.ZipFile(wheel).namelist()) == set()


def test_the_schema_that_inspect_saves_trains_as_it_is(command):
    rows = [f"{row % 3},{'ab'[row % 2]},{row % 7 / 2},{int(row % 5 == 0)}" for row in range(200)]
    Path("${a} 클릭.csv").write_text("\n".join(["no,${unit price},a.b[0],click", *rows]))
    words = ["inspect", "data=table", "data.path=${a} 클릭.csv", "data.label=click", "--save"]
    result = command(*words, "mine")
    assert result.status == 0, result.err
    assert "xdeepfm" in result.out
    assert [command(*words, name).status for name in ("mine", "criteo", "../x")] == [2, 2, 2]
    assert command("data=mine", "model=lr", "trainer.epochs=1").out.startswith("lr on mine")
    (run,) = Path("outputs").iterdir()
    assert list(json.loads((run / "feature_dict.json").read_text())) == [
        "no",
        "${unit price}",
        "a.b[0]",
    ]
    assert "no effect" in command("inspect", "seed=2").err


def test_the_cache_can_be_listed_and_cleared(command, quick, monkeypatch):
    monkeypatch.setenv("CTRBENCH_CACHE", "cache")
    command("model=lr", *quick)
    assert "1,500" in command("cache").out
    assert command("cache", "clear").out.startswith("Freed")
    assert command("cache", "list").out.startswith("0 data sets")


def test_an_unknown_download_lists_the_known(command):
    result = command("download", "nothing")
    assert result.status == 2
    assert "criteo_x1" in result.err


def test_a_missing_extra_names_its_packages_and_not_ours(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    result = command("model=lr", "trainer.tensorboard=true")
    assert result.status == 2
    assert re.search(r" -m pip install 'tensorboard>=[\d.]+'$", result.err)


def test_help_fits_80_columns(command, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        command("--help")
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 80


def test_names_cannot_steer_the_terminal(command):
    names = ["tags\x1b[2J", "site\x1b]0;title\x07", "fixed\x9b31m", "ad\u202e"]
    rows = [f"{n % 2},a|b|c{n % 3},s{n % 2},k,a{n % 7}" for n in range(300)]
    Path("log.csv").write_text("\n".join([",".join(["click", *names]), *rows]), encoding="utf-8")
    words = ["inspect", "data=table", "data.label=click"]
    shown = command(*words, "data.path=log.csv", f"data.multi=['{names[0]}']", "data.max_values=2")
    assert shown.status == 0 and "only the last 2" in shown.err
    assert names[3] in yaml.safe_load(shown.out.rpartition("\n\n")[2])["categorical"]
    refused = command(*words, "data.path=absent\x1b[2J.csv")
    assert (shown.out + shown.err + refused.err).replace("\n", "").isprintable()
