"""Runs whose model, or ctrbench itself, is edited afterwards."""

import json
import pkgutil
import subprocess
from pathlib import Path

import pytest
import torch

import ctrbench
from ctrbench.runs import code, source

PACKAGE = {
    "mine/__init__.py": "",
    "mine/base.py": "import torch\nclass Base(torch.nn.Module):\n    width = 1\n",
    "mine/ops.py": "RATE = 2\ndef up(x): return x * RATE\ndef down(x): return x / 3\n",
    "mine/late.py": "def shift(x): return x + 4\n",
    "mine/other.py": "SIZE = 5\n",
    "mine/net.py": """
from . import ops
from .base import Base
from .other import SIZE
class Net(Base):
    def forward(self, x):
        from mine.late import shift
        return shift(ops.up(x)) - 6
class Second(Base):
    depth = 7 * SIZE
if __name__ == "__main__":
    print(8)
""",
}


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("- 6", "+ 6", True),
        ("width = 1", "width = 0", True),
        ("RATE = 2", "RATE = 2.5", True),
        ("x * RATE", "x ** RATE", True),
        ("x + 4", "x + 5", True),
        ("import shift", "import other as shift", True),
        ("- 6", "- (\n6)  # why", False),
        ("class Net(Base):", 'class Net(Base):\n    """What it is."""', False),
        ("x / 3", "x / 4", False),
        ("SIZE = 5", "SIZE = 6", False),
        ("depth = 7", "depth = 8", False),
        ("print(8)", "print(9)", False),
    ],
)
def test_only_an_edit_that_the_model_can_reach_changes_its_hash(write, old, new, counts):
    def hashed(edit):
        for name, text in PACKAGE.items():
            write(name, edit(text))
        return source.hash_of_class(pkgutil.resolve_name("mine.net:Net"))

    assert old in "".join(PACKAGE.values())
    assert (hashed(str) != hashed(lambda text: text.replace(old, new))) == counts


def test_the_hash_is_the_same_in_every_version_of_python(write):
    write("mine.py", "class Net:\n    def forward(self, x=0, *, y=None):\n        return -x[1:]\n")
    assert source.hash_of_class(pkgutil.resolve_name("mine:Net")) == "29973dfa"


def test_compare_keeps_versions_of_a_model_apart(command, train, scale_by):
    old = train("model=mine").result["code"]["model"]
    train("model=lr")
    assert "code" not in command("compare").out
    scale_by(0.5)
    new = train("model=mine").result["code"]["model"]
    frame = ctrbench.compare(baseline=f"code={old}").query("model == 'mine'").set_index("code")
    assert (set(frame.index), frame.verdict[old]) == ({old, new}, "baseline")
    shown = command("compare").out
    assert "rerun" not in shown
    assert shown.rindex(f"code={old}") < shown.rindex(f"code={new}")


def test_compare_keeps_versions_of_ctrbench_apart(train):
    train().update(code={"ctrbench": "0.0.1+abc"})
    version = train().result["code"]["ctrbench"]
    frame = ctrbench.compare(baseline="version=0.0.1+abc").set_index("version")
    assert (frame.seeds[version], frame.verdict["0.0.1+abc"]) == (1, "baseline")


def git(*words):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *who, *words], text=True).strip()


def test_an_edited_model_is_refused_with_the_commit_that_loads(command, train, scale_by):
    git("init", "-q")
    git("add", "mine.py", "mine_helpers.py")
    git("commit", "-qm", "First")
    run, commit = train("model=mine"), git("rev-parse", "HEAD")
    assert (run.result["code"]["commit"], run.result["code"]["dirty"]) == (commit, False)
    scale_by(1.01)
    refused = command("evaluate", run.path, "log.csv")
    assert refused.status == 2
    assert f"check out commit {commit[:12]}, or train it again" in refused.err
    assert train("model=mine").result["code"]["dirty"]
    scale_by("2 * 0.5")
    assert command("evaluate", run.path, "log.csv").status == 0


def test_an_edited_model_is_refused_as_a_parent(command, train, scale_by):
    parent = train("model=mine")
    scale_by(2)
    refused = command("model=mine", f"init_from={parent.path}", "trainer.threads=1")
    assert refused.status == 2 and "no longer gives its recorded scores" in refused.err


@pytest.mark.parametrize(
    "edit", ["x.no_such_method()", "x.mean()", "float('nan') * x"], ids=["fails", "shape", "nan"]
)
def test_a_model_that_an_edit_broke_is_told_so(train, scale_by, write, edit):
    run = train("model=mine")
    write("mine_helpers.py", f"def scaled(x):\n    return {edit}\n")
    with pytest.raises(ctrbench.UserError, match=r"source of Mine has changed.*earlier source"):
        ctrbench.load(run.path)


def test_a_model_that_scores_at_random_still_loads(train, scale_by, clicks):
    scale_by("(1 + __import__('torch').randn_like(x) / 10)")
    run, state = train("model=mine"), torch.get_rng_state()
    model = ctrbench.load(run.path)
    assert torch.equal(torch.get_rng_state(), state)
    assert len(model.predict(clicks)) == len(clicks)


@pytest.mark.parametrize("model", ["ffm", "xdeepfm", "dcnv2"])
def test_the_callers_precision_does_not_fail_the_check(train, model):
    run = train(f"model={model}")
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            assert ctrbench.load(run.path).folder.path == run.path
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_checkpoint_resumes_only_under_its_own_code(command, train, scale_by, monkeypatch):
    run = train("model=mine", stop_at=12)
    scale_by(2)
    assert "the source of Mine has changed" in command("resume", run.path).err
    scale_by(1)
    with monkeypatch.context() as patch:
        patch.setattr(code, "_own_version", lambda: "9.0")
        assert "this is 9.0" in command("resume", run.path).err
    scale_by(1)
    assert command("resume", run.path).status == 0
    assert run.result["resumed_from_step"] == 10


def test_a_run_without_a_checkpoint_starts_again_under_todays_code(command, train, scale_by):
    run = train("model=mine", stop_at=1)
    scale_by(2)
    assert command("resume", run.path).status == 0
    assert run.result["code"] == train("model=mine").result["code"]


def test_a_resumed_sweep_finishes_under_todays_code_and_keeps_it_apart(command, train, scale_by):
    sweep = train("-m", "model=mine", "seed=1,2,3", stop_at=32).path
    scale_by(0.5)
    assert command("resume", sweep).out.endswith("3 done, 0 failed\n")
    done = ctrbench.compare(sweep).query("status == 'done'")
    assert (sorted(done.seeds), done.code.nunique()) == ([1, 2], 2)
    for result in (json.loads(file.read_bytes()) for file in sweep.glob("*/result.json")):
        assert result["resumed_from_step"] is None


def test_a_search_does_not_mix_versions(command, train, scale_by):
    search = ["hydra/sweeper=tune", "hydra.sweeper.n_trials=2", "optimizer.lr=interval(.01,.1)"]
    sweep = train("-m", "model=mine", *search, stop_at=32).path
    scale_by(0.5)
    refused = command("resume", sweep)
    assert (refused.status, "source of Mine has changed" in refused.err) == (2, True)
    scale_by(1)
    assert command("resume", sweep).status == 0
    assert len(list(Path(sweep).glob("*/weights.safetensors"))) == 2
