"""The manual's `ctrbench` commands and Python examples are run.

A page's code blocks run in order, in a folder with small synthetic files under the names that the
manual uses. An example that needs another file or column fails until `stock` has it.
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
from ctrbench.cli.parser import subcommands
from ctrbench.data.synthetic import write_criteo

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("ctrbench/**/*.md")]
SHELL = ("", "bash", "sh", "console")
# Of a torchrun command, one process is run.
COMMAND = re.compile(
    r"^(?:\$ )?(?:[A-Z_]+=\S+ )*(?:(?:\S*/)?ctrbench|\S*scripts/run|.* -m ctrbench)( .*)?$", re.M
)
# A command with one of these words needs the network or a cluster, so it is not run.
NOT_RUN = {"download", "hydra/launcher=slurm"}
QUICK = [
    "trainer.epochs=1",
    "trainer.evals_per_epoch=1",
    "trainer.batch_size=128",
    "trainer.threads=1",
]


def blocks(page):
    """The language and the code of each block."""
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.DOTALL)


def commands(code):
    for line in COMMAND.findall(re.sub(r"\\\n|\n +(?=\[)", " ", code)):
        yield re.split(r" (?:[|>]|&&) ", line)[0]


def trains(words):
    """Whether these are a new run's settings, which a sweep's added jobs are too."""
    if words[:1] == ["resume"]:
        return any(not word.startswith("hydra") for word in words[2:])
    return not words or words[0] not in subcommands()


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    folder = shutil.copytree(ROOT / "docs/example", tmp_path_factory.mktemp("manual") / "stock")
    random, rows = np.random.default_rng(0), 400

    def tokens(*names):
        return {name: random.choice(list("abcd"), rows) for name in names}

    clicks = pd.DataFrame(
        {"id": range(rows), "price": random.random(rows), "click": random.integers(2, size=rows)}
        | {"day": pd.date_range("2024-01-01", periods=rows)}
        | tokens("country", "site", "user")
    )
    frappe = "user item daytime weekday isweekend homework cost weather country city"
    with chdir(folder):
        for name in ("clicks.csv", "new.csv", "tuesday.csv", "wednesday.csv"):
            clicks.to_csv(name, index=False)
        for name in ("criteo", "frappe_x1"):
            Path("data", name).mkdir(parents=True)
        write_criteo("data/criteo/train.txt", rows)
        for split in ("train", "valid", "test"):
            table = pd.DataFrame({"label": clicks.click} | tokens(*frappe.split()))
            table.to_csv(f"data/frappe_x1/{split}.csv", index=False)
        for name, words in {
            "RUN": ["model=ffm", "data=table", "data.path=clicks.csv", "data.label=click"],
            "SWEEP": ["-m", "model.cin_depth=1,2"],
        }.items():
            assert main([*words, *QUICK, f"outputs=outputs/{name}"]) == 0
            Path(name).symlink_to(*Path("outputs", name).iterdir())
    return folder


@pytest.fixture
def follow(stock, command, monkeypatch, tmp_path):
    """Do what a page says, as its reader would."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("ctrbench.sweep.run.write_report", lambda *_: None)  # a second each
    shutil.copytree(stock, tmp_path, symlinks=True, dirs_exist_ok=True)

    def run(line):
        words = shlex.split(line, comments=True)
        if re.search(r" \[[-A-Z]", line):  # a synopsis, with its optional parts
            usage = subcommands()[words[0]].format_usage()
            assert all(option in usage for option in re.findall(r"--\w+", line)), line
        elif NOT_RUN.isdisjoint(words):
            if trains(words):
                words += QUICK
            if "hydra/sweeper=tune" in words:
                words.append("hydra.sweeper.n_trials=2")
            result = command(*words)
            assert result.status == 0, f"ctrbench{line}\n{result.err}"

    def follow_page(page):
        variables = {}
        for language, code in blocks(page):
            if language in SHELL:
                for line in commands(code):
                    run(line)
            elif language == "python":
                assert set(re.findall(r"(?<!from )\bctrbench\.(\w+)", code)) <= set(
                    ctrbench.__all__
                )
                exec(compile(code, f"an example in {page.name}", "exec"), variables)
            elif language == "yaml" and (name := re.search(r"^# (conf/\S+\.yaml)$", code, re.M)):
                Path(name[1]).parent.mkdir(parents=True, exist_ok=True)
                Path(name[1]).write_text(code, "utf-8")

    return follow_page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_work(follow, page):
    follow(page)


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("bash\nctrbench predict RUN absent.csv --out scores.csv", AssertionError),
        ("python\nopen('absent.csv')", FileNotFoundError),
    ],
)
def test_an_example_whose_input_is_absent_fails(follow, block, error):
    (page := Path("page.md")).write_text(f"```{block}\n```")
    with pytest.raises(error, match=r"absent\.csv"):
        follow(page)


def test_commands_are_found_in_every_spelling():
    code = "$ ctrbench a \\\nb > log\nscripts/run c\ntorchrun -m ctrbench d\nctrbench: no"
    assert [line.split() for line in commands(code)] == [["a", "b"], ["c"], ["d"]]
