"""Each command in the manual's code blocks is checked, and is run where its inputs are at hand.

A page's commands run in order, in a folder with small synthetic files under the names that the
manual uses. To have another command run, add its file or column to `stock`.
"""

import re
import shlex
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctrbench
from ctrbench.cli import main
from ctrbench.cli.parser import parse, subcommands
from ctrbench.config.compose import Configs
from ctrbench.config.overrides import choices
from ctrbench.data.synthetic import write_criteo
from ctrbench.sweep.plan import Plan

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = re.compile(
    r"^(?:\$ )?(?:[A-Z_]+=\S+ )*(?:(?:\S*/)?ctrbench|\S*scripts/run|.* -m ctrbench)( .*)?$", re.M
)
QUICK = ["trainer.epochs=1", "trainer.evals_per_epoch=1", "trainer.batch_size=128"]


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.DOTALL)
    return [code for language, code in found if language in languages]


def commands(page):
    for code in blocks(page, "", "bash", "sh", "console"):
        for line in COMMAND.findall(re.sub(r"\\\n|\n +(?=\[)", " ", code)):
            yield re.split(r" (?:[|>]|&&) ", line)[0]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    folder = shutil.copytree(ROOT / "docs/example", tmp_path_factory.mktemp("manual") / "stock")
    random, rows = np.random.default_rng(0), 400
    table = pd.DataFrame(
        {"id": range(rows), "price": random.random(rows), "click": random.integers(2, size=rows)}
        | {name: random.choice(list("abcd"), rows) for name in ("country", "site", "user")}
    )
    with chdir(folder):
        for name in ("clicks.csv", "new.csv", "tuesday.csv", "wednesday.csv"):
            table.to_csv(name, index=False)
        Path("data/criteo").mkdir(parents=True)
        write_criteo("train.txt", rows)
        shutil.copy("train.txt", "data/criteo")
        for name, words in {
            "RUN": ["model=ffm", "data=table", "data.path=clicks.csv", "data.label=click"],
            "SWEEP": ["-m", "model.cin_depth=1,2"],
        }.items():
            assert main([*words, *QUICK, f"outputs=outputs/{name}"]) == 0
            Path(name).symlink_to(*Path("outputs", name).iterdir())
    return folder


def quick_form(words):
    """Check a command, and give a quick form of it, or None if it needs what a test lacks."""
    function, given = parse(words)
    inputs = [given.get(key) for key in ("run", "file", "path")] + given.get("paths", [])
    plan = Plan(Configs(), given.get("words", []))
    is_here, quick = plan.launcher == "basic" and function.__name__ != "download", []
    if plan.words or function.__name__ == "train":
        for job in plan.jobs(lambda settings: settings.data.check()):
            data = job.settings.data
            job.settings.optimizer.check()
            job.settings.trainer.check()
            inputs += [data.path, data.valid_path, data.test_path, job.settings.init_from]
            is_here &= job.settings.device in ("auto", "cpu")
            is_here &= job.settings.trainer.precision == "float32"
        quick += [] if function.__name__ == "inspect" else QUICK
        if plan.is_search:
            quick.append("hydra.sweeper.n_trials=2")
        else:  # every job of a sweep has been checked, and the last is run
            quick += [choices(values)[-1] for values in plan.swept.values()]
    is_here &= all(Path(path).exists() for path in inputs if path)
    return [*words, *quick] if is_here else None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_work(page, stock, command, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("ctrbench.sweep.run.write_report", lambda *_: None)  # a second each
    shutil.copytree(stock, tmp_path, symlinks=True, dirs_exist_ok=True)
    for code in blocks(page, "yaml"):
        if name := re.search(r"^# (conf/\S+\.yaml)$", code, re.M):
            Path(name[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(name[1]).write_text(code, "utf-8")
    for line in commands(page):
        if re.search(r" \[[-A-Z]", line):  # a synopsis, with its optional parts
            usage = subcommands()[line.split()[0]].format_usage()
            assert all(option in usage for option in re.findall(r"--\w+", line)), line
        elif "--help" not in line and (words := quick_form(shlex.split(line, comments=True))):
            result = command(*words)
            assert result.status == 0, f"ctrbench{line}\n{result.err}"


def test_commands_are_found_in_every_spelling(tmp_path):
    page = tmp_path / "page.md"
    lines = [
        "$ ctrbench a \\",
        "b > log",
        "scripts/run c",
        "torchrun -m ctrbench d",
        "ctrbench: no",
    ]
    page.write_text("\n".join(["ctrbench prose", "```bash", *lines, "```"]))
    assert [line.split() for line in commands(page)] == [["a", "b"], ["c"], ["d"]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_examples_compile_and_use_public_names(page):
    for code in blocks(page, "python"):
        compile(code, page.name, "exec")
        assert set(re.findall(r"(?<!from )\bctrbench\.(\w+)", code)) <= set(ctrbench.__all__)
