import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path

import pytest
import yaml

from ctrbench.runs.folder import RunFolder
from ctrbench.sweep.folder import SweepFolder
from ctrbench.sweep.job import own_gpu

FICKLE = """
import os, signal
from pathlib import Path
from torch import nn
from ctrbench import LR

class Fickle(nn.Module):
    def __init__(self, feature_dict, mood: str = "fine", scale: float = 1.0):
        super().__init__()
        self.linear, self.mood, self.scale = LR(feature_dict), mood, scale

    def forward(self, ids, values=None):
        if len(ids) < 10:  # it passes the trial runs that come before training
            return self.linear(ids, values)
        if self.mood == "raises" and not Path("mended").exists():
            raise ZeroDivisionError("out of sorts")
        if self.mood == "stops" and not Path("mended").exists():
            os.kill(os.getpid(), signal.SIGTERM)
        if self.mood == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        is_wild = self.mood.startswith("nan") or self.scale > 2
        return self.linear(ids, values) * (float("nan") if is_wild else self.scale)
"""


@pytest.fixture
def fickle(command, quick, monkeypatch):
    """A user's own model, which fails in the way that its `mood` says."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("fickle_model.py").write_text(FICKLE)
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/fickle.yaml").write_text("name: fickle\n_target_: fickle_model.Fickle")
    return ["model=fickle", *quick]


def sweep_folder(outputs="outputs"):
    (folder,) = Path(outputs).glob("*_sweep_*")
    return folder


def results(key, outputs="outputs"):
    """Each run's result, by its value of the swept `key`."""
    found = [RunFolder(file.parent).result for file in Path(outputs).rglob("result.json")]
    by_value = {result["overrides"][key]: result for result in found}
    assert len(by_value) == len(found)
    return by_value


def statuses(key):
    return {value: result["status"] for value, result in results(key).items()}


def planned(command, *words):
    result = command("--cfg", "job", *words)
    assert result.status == 0, result.err
    return list(yaml.safe_load_all(result.out))


def test_a_sweep_ends_in_a_verdict_and_its_jobs_equal_lone_runs(command, quick):
    small = [*quick, "model.hidden_dim_list=[8]", "model.cin_width=4"]
    result = command("-m", *small, "model.cin_depth=1,2", "seed=1,2")
    assert result.status == 0, result.err
    assert result.out.endswith("4 done, 0 failed\n")
    assert "cin_depth" in result.out
    assert (sweep_folder() / "report.html").exists()
    best = RunFolder(result.out.splitlines()[-2].removeprefix("Best setting, seed 1: "))
    depth = best.result["overrides"]["model.cin_depth"]
    assert f"cin_depth={depth} is best on validation" in result.out
    assert sorted(path.name for path in Path().iterdir()) == ["outputs"]
    assert not list(Path().rglob(".hydra"))

    assert command(*small, "model.cin_depth=2", "seed=2", "outputs=alone").status == 0
    (alone,) = results("seed", "alone").values()
    swept = [RunFolder(file.parent).result for file in sweep_folder().glob("*/result.json")]
    twins = [run for run in swept if run["overrides"] == alone["overrides"]]
    assert [twin["metrics"] for twin in twins] == [alone["metrics"]]


def test_list_and_scalar_forms_plan_the_same_jobs(command):
    lists = planned(command, "-m", "model.H_size_list=[16],[16,16],[16,16,16]")
    assert [len(job["model"]["H_size_list"]) for job in lists] == [1, 2, 3]
    assert lists == planned(command, "-m", "model.cin_depth=range(1,4)", "model.cin_width=16")
    assert len(planned(command, "-m", "model.H_size_list=[16,16]")) == 1


def test_groups_and_text_can_be_swept(command):
    jobs = planned(command, "-m", "model=fm,ffm", "optimizer=adam,sgd", "data.name=가,${b}")
    names = {(job["model"]["name"], job["optimizer"]["name"], job["data"]["name"]) for job in jobs}
    assert len(names) == 8


def test_an_experiment_can_be_a_ready_sweep_which_the_command_line_narrows(command):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/study.yaml").write_text(
        "# @package _global_\nhydra:\n  sweeper:\n    params:\n"
        "      model: fm,ffm\n      seed: 1,2,3\n"
    )
    assert len(planned(command, "experiment=study")) == 6
    assert [job["seed"] for job in planned(command, "experiment=study", "seed=7")] == [7, 7]


@pytest.mark.parametrize(
    ("words", "messages"),
    [
        ("model.cin_depth=1,-1,2,-2", ["cin_depth is -1", "cin_depth is -2"]),
        ("trainer.batch_size=8,0 model.embed_dim=2,0", ["batch_size is 0", "embed_dim is 0"]),
        ("seed=range(0,1000000000)", ["1,000,000,000 jobs"]),
        ("optimizer.lr=interval(0.1,1)", ["hydra/sweeper=tune"]),
        ("data.path=no.txt,nor.txt", ["no.txt does not exist", "nor.txt does not exist"]),
        ("outputs=a,b", ["whole sweep"]),
        ("hydra/sweeper=tune", ["nothing to tune"]),
        ("hydra/sweeper=tune seed=1,2", ["luck"]),
        ("hydra/sweeper=tune model.embed_dim=interval(2,8)", ["whole number"]),
        ("hydra/sweeper=tune optimizer.lr=1,2 hydra.sweeper.direction=maximize", ["minimize"]),
        ("hydra/sweeper=tune optimizer.lr=1,2 hydra.sweeper.n_trials=many", ["whole number"]),
        ("hydra/sweeper=tune optimizer.lr=1,2 hydra.sweeper.sampler.seed=-1", ["sampler.seed"]),
        ("hydra/sweeper=tune optimizer.lr=1,2 hydra.sweeper.sampler=random", ["always TPE"]),
        ("hydra/sweeper=tune optimizer.lr=1,2 +hydra.sweeper.storage=a", ["storage"]),
        ("hydra/sweeper=tune optimizer.lr=interval(1,0.1)", ["lower one first"]),
        ("hydra/sweeper=tune model.dropout=tag(log,interval(0,0.5))", ["above 0"]),
        ("hydra/sweeper=tune model.embed_dim=range(4,4)", ["no values"]),
    ],
)
def test_every_bad_job_is_listed_and_nothing_runs(command, words, messages):
    result = command("-m", *words.split())
    assert result.status == 2
    assert all(message in result.err for message in messages), result.err
    assert not list(Path().iterdir())


def test_a_setting_that_one_model_lacks_gets_sweeps_that_work(command):
    result = command("-m", "model=xdeepfm,ffm", "model.cin_depth=1,2", "seed=1,2")
    assert result.status == 2
    offered = [shlex.split(line)[1:] for line in result.err.splitlines() if "ctrbench -m" in line]
    assert [len(planned(command, *words)) for words in offered] == [4, 2]


def test_failures_are_told_at_once_and_resume_redoes_only_those(command, fickle):
    result = command("-m", *fickle, "model.mood=nan,raises,fine,nan again")
    assert (result.status, result.out.splitlines()[-1]) == (1, "1 done, 3 failed")
    assert result.err.index("out of sorts") < result.err.index("[3/4]")
    assert "Traceback" not in result.err
    before = results("model.mood")
    assert [before[mood]["status"] for mood in ("nan", "raises")] == ["diverged", "failed"]

    Path("mended").touch()
    result = command("resume", sweep_folder())
    assert result.out.endswith("2 done, 2 failed\n")
    after = results("model.mood")
    assert [mood for mood in before if before[mood] != after[mood]] == ["raises"]


def test_resume_starts_the_jobs_that_an_interrupted_sweep_never_reached(command, fickle):
    result = command("-m", *fickle, "model.mood=fine,stops,late")
    assert result.status == 130
    assert f"ctrbench resume {sweep_folder()}" in result.err
    assert statuses("model.mood") == {"fine": "done", "stops": "interrupted"}
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL

    Path("mended").touch()
    assert command("resume", sweep_folder()).status == 0
    assert statuses("model.mood") == dict.fromkeys(["fine", "stops", "late"], "done")


def test_a_refused_job_has_its_own_folder_and_resumes_from_anywhere(command, quick, monkeypatch):
    rows = Path(quick[0].partition("=")[2]).read_text()
    Path("a.txt").write_text(rows)
    Path("b.txt").write_text(rows + "2\tshort\n")
    assert command("-m", "model=lr", *quick, "data.path=a.txt,b.txt").status == 1
    assert "b.txt" in results("data.path")["b.txt"]["error"]

    assert command("-m", "model=lr", "data.path=b.txt", "seed=1,2", "outputs=none").status == 2

    Path("b.txt").write_text(rows)
    monkeypatch.chdir("outputs")
    assert command("resume", sweep_folder(".")).out.endswith("2 done, 0 failed\n")
    assert len(results("data.path", ".")) == 2


def test_resume_with_more_seeds_runs_only_the_new_ones(command, quick):
    command("-m", "model=lr", *quick, "seed=1,1")
    first = results("seed")[1]
    refused = command("resume", sweep_folder(), "seed=1,2")
    assert refused.status == 2
    in_full = shlex.split(refused.err.partition("as in: ctrbench")[2])
    assert in_full == ["resume", str(sweep_folder()), "model=lr", *quick, "seed=1,2"]
    assert command(*in_full).status == 0
    assert results("seed").keys() == {1, 2}
    assert results("seed")[1] == first


def test_a_strangers_sweep_cannot_choose_what_is_imported(command, quick):
    assert command("-m", "model=lr", *quick, "seed=1").status == 0
    Path("trap.py").write_text("open('sprung', 'w')")
    file = sweep_folder() / "sweep.json"
    plan = json.loads(file.read_text())
    plan["jobs"].append(json.loads(json.dumps(plan["jobs"][0])))
    plan["jobs"][1]["settings"]["model"]["_target_"] = "trap.Model"
    file.write_text(json.dumps(plan))
    assert command("resume", sweep_folder()).status == 2
    assert not Path("sprung").exists()

    file.write_text("{")
    assert "damaged" in command("resume", sweep_folder()).err


def test_tuning_survives_diverged_trials_and_is_not_redone(command, fickle):
    words = [*fickle, "hydra/sweeper=tune", "hydra.sweeper.n_trials=5", "model.scale=interval(1,4)"]
    result = command("-m", *words)
    assert result.status == 0, result.err
    trials = results("model.scale")
    assert len(trials) == 5
    assert {trial["status"] for trial in trials.values()} == {"done", "diverged"}
    best = yaml.safe_load((sweep_folder() / "optimization_results.yaml").read_text())
    losses = [t["metrics"]["valid"]["logloss"] for t in trials.values() if t["status"] == "done"]
    assert best["best_value"] == min(losses)

    assert command("resume", sweep_folder(), *words, "hydra.sweeper.n_trials=6").status == 0
    more = results("model.scale")
    assert len(more) == 6
    assert all(more[scale] == trial for scale, trial in trials.items())


def tuned(command, *words, trials):
    result = command(*words, "hydra/sweeper=tune", f"hydra.sweeper.n_trials={trials}")
    assert result.status == 0, result.err
    return result


def drawn(outputs="outputs"):
    return [job["overrides"] for job in SweepFolder(sweep_folder(outputs)).jobs]


def winner(result):
    """The run that the screen names, which the headline and the results file must name too."""
    (line,) = [line for line in result.out.splitlines() if line.startswith("Best setting")]
    run = RunFolder(line.partition(": ")[2]).result
    best = yaml.safe_load((sweep_folder() / "optimization_results.yaml").read_text())
    assert list(best) == ["name", "best_params", "best_value"]
    ((key, value),) = best["best_params"].items()
    assert run["overrides"][key] == value
    assert f"{key.rpartition('.')[2]}={value} is best on validation" in result.out
    return value, best["best_value"]


def test_tuning_draws_from_each_form_of_range(command, quick):
    ranges = [
        "model.hidden_dim_list=[4],[4,2]",
        "model.embed_dim=range(6,0,-2)",
        "model.dropout=range(0.1,0.4,0.1)",
        "optimizer=shuffle(adam,adagrad)",
        "optimizer.lr=tag(log,interval(1e-9,0.1))",
        "trainer.batch_size=int(interval(200,300))",
        "trainer.patience=range(1,1000000000000)",
    ]
    tuned(command, "-m", "model=dnn", *quick, *ranges, trials=8)
    values = {key: [trial[key] for trial in drawn()] for key in drawn()[0]}
    assert set(map(tuple, values["model.hidden_dim_list"])) == {(4,), (4, 2)}
    assert set(values["model.embed_dim"]) <= {2, 4, 6}
    assert set(values["model.dropout"]) <= {0.1, 0.2, 0.3}
    assert set(values["optimizer"]) == {"adam", "adagrad"}
    assert 1e-9 <= min(values["optimizer.lr"]) < 1e-4
    assert all(200 <= size <= 300 for size in values["trainer.batch_size"])
    assert max(values["trainer.patience"]) > 10**9


def test_the_seed_and_the_scores_decide_the_draws_and_resuming_does_not(command, quick):
    words = ["model=lr", *quick, "optimizer.lr=interval(0.001,0.1)", "hydra.sweeper.n_jobs=2"]
    words.append("hydra.sweeper.sampler.n_startup_trials=2")
    tuned(command, "-m", *words, "outputs=whole", trials=6)
    tuned(command, "-m", *words, "outputs=other", "hydra.sweeper.sampler.seed=2", trials=1)
    tuned(command, "-m", *words, trials=3)
    tuned(command, "resume", sweep_folder(), *words, trials=6)
    assert len(drawn()) == 6
    assert drawn() == drawn("whole")
    assert drawn("other")[0] != drawn()[0]


def test_the_winner_is_the_best_by_the_monitor_among_all_trials_in_the_folder(command, fickle):
    words = [
        *fickle,
        "trainer.monitor=auc-logloss",
        "optimizer=adam",
        "optimizer.table_rule=adagrad",
    ]
    tuned(command, "-m", *words, "model.scale=choice(0.125)", trials=1)
    tuned(command, "resume", sweep_folder(), *words, "model.scale=choice(0.75)", trials=1)
    result = tuned(command, "resume", sweep_folder(), *words, "model.scale=choice(0.25)", trials=1)
    valid = results("model.scale")[0.75]["metrics"]["valid"]
    assert winner(result) == (0.75, valid["auc"] - valid["logloss"])
    assert valid["auc"] < results("model.scale")[0.125]["metrics"]["valid"]["auc"]

    (sweep_folder() / "optimization_results.yaml").unlink()
    assert winner(command("resume", sweep_folder())) == winner(result)


def test_the_earliest_of_trials_that_tie_wins(command, fickle):
    result = tuned(command, "-m", *fickle, "model.mood=a,b,c,d", trials=4)
    assert len({run["metrics"]["valid"]["logloss"] for run in results("model.mood").values()}) == 1
    assert len(drawn()) > 1
    assert winner(result)[0] == drawn()[0]["model.mood"]


def test_a_search_can_be_written_in_an_experiment(command, quick):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/search.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /hydra/sweeper: tune\n"
        "hydra:\n  sweeper:\n    n_trials: 2\n    direction: minimize\n"
        "    params:\n      optimizer.lr: interval(0.01,0.1)\n"
    )
    assert command("experiment=search", "model=lr", *quick).out.endswith("2 done, 0 failed\n")


def test_tuning_without_optuna_names_the_package(command, quick, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    result = command("-m", *quick, "hydra/sweeper=tune", "optimizer.lr=0.1,0.2")
    assert result.status == 2
    assert re.search("needs the optuna extra.* pip install .*optuna", result.err)
    assert not list(Path().iterdir())


def test_parallel_jobs_share_the_cores_and_give_the_same_numbers(command, quick):
    words = ["-m", "model=ffm", *quick, "seed=1,2"]
    launcher = ["hydra/launcher=parallel", f"hydra.launcher.n_jobs={max(2, os.cpu_count())}"]
    result = command(*words, *launcher, "outputs=${a} b")
    assert result.status == 0, result.err
    assert [path.name for path in Path().iterdir()] == ["${a} b"]
    run = RunFolder(next(Path().rglob("result.json")).parent)
    threads = run.config["trainer"]["threads"]
    assert threads <= max(1, os.cpu_count() // 2)
    command(*words, f"trainer.threads={threads}")
    for seed, result in results("seed").items():
        assert result["metrics"] == results("seed", "${a} b")[seed]["metrics"]


def test_submitit_runs_jobs_and_reports_one_that_is_killed(command, fickle, monkeypatch):
    monkeypatch.setattr("submitit.Job._results_timeout_s", 1)  # it would wait 15 for the dead one
    result = command("-m", *fickle, "model.mood=fine,dies", "hydra/launcher=submitit_local")
    assert (result.status, result.out.splitlines()[-1]) == (1, "1 done, 1 failed")
    assert statuses("model.mood") == {"fine": "done", "dies": "interrupted"}
    assert not list(Path().rglob("*.pkl"))


def test_the_slurm_config_composes(command):
    result = command("-m", "--cfg", "hydra", "hydra/launcher=slurm", "hydra.launcher.partition=gpu")
    launcher = yaml.safe_load(result.out)["hydra"]["launcher"]
    assert (launcher["partition"], launcher["_target_"][-13:]) == ("gpu", "SlurmLauncher")


def test_jobs_side_by_side_take_different_gpus(command, quick, monkeypatch):
    command("-m", "model=lr", *quick, "device=auto")
    sweep = SweepFolder(sweep_folder())
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    with own_gpu(sweep, 0) as first:
        with own_gpu(sweep, 0) as second, own_gpu(sweep, 0) as third:
            assert [first, second, third] == ["cuda:0", "cuda:1", "cuda:0"]
        with own_gpu(sweep, 0) as freed:
            assert freed == "cuda:1"
