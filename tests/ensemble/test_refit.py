import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctrbench
from ctrbench.metrics import metrics
from ctrbench.training.loop import Trainer


def logloss(run, frame):
    return metrics(frame.click, ctrbench.load(run.path).logits(frame))["logloss"]


@pytest.fixture
def stopped(command):
    """Runs a command, with Ctrl-C after so many steps."""

    def stopped(steps, *words):
        step, left = Trainer.step, iter(range(steps, -1, -1))

        def until_then(trainer, batch):
            if not next(left):
                raise KeyboardInterrupt
            return step(trainer, batch)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Trainer, "step", until_then)
            assert command(*words).status == 130

    return stopped


def test_a_refit_learns_from_held_out_rows_and_claims_no_score(train, made, command, draw):
    test, fresh = draw(1000, seed=3), draw(5000, seed=2)
    test.loc[:49, ["user", "click"]] = "newcomer", 1
    test.to_csv("test.csv", index=False)
    fresh.to_csv("new.csv", index=False)
    source = train("data.test_path=test.csv", "data.group=ad", "trainer.monitor=group_auc")
    run = made("refit", source.path)
    assert run.result["train_rows"] == 3000 and run.config == source.config
    assert logloss(run, fresh) < logloss(source, fresh)
    rows = fresh[:1].loc[[0, 0]].assign(user=["newcomer", "nobody"])
    before, after = (ctrbench.load(each.path).logits(rows) for each in (source, run))
    assert before[0] == before[1] and after[0] > after[1] + 0.3

    assert f"Repeats {source.path.resolve()}" in run.out and "logloss" not in run.out
    assert run.result["metrics"] == {} and not list(run.path.glob("predictions*"))
    assert list(ctrbench.compare("runs", "outputs").status) == ["done", "refit"]
    assert "no held-out score" in command("compare", "outputs").out
    assert "name a labelled file" in command("importance", run.path).err
    assert command("importance", run.path, "new.csv", "--rows", 100).status == 0
    assert "all rows already" in command("refit", run.path).err


def test_it_replays_the_schedule_and_resumes_to_the_same_weights(train, made, command, stopped):
    schedule = ["trainer.lr_decay=0.5", "trainer.epochs=8", "trainer.evals_per_epoch=4"]
    source = train(*schedule, "optimizer.lr=8", "trainer.average=0.05")
    run, best = made("refit", source.path), source.result["best_epoch"]
    rates = [entry["lr"] for entry in source.history if entry["epoch"] <= best]
    # Rounding to whole steps may leave one more after the last evaluation.
    replayed = [entry["lr"] for entry in run.history[: len(rates)]]
    assert len(set(rates)) > 1 and replayed == pytest.approx(rates)
    assert run.history[-1]["epoch"] == pytest.approx(best, abs=0.03)

    stopped(36, "refit", source.path, "--outputs", "again")
    (again,) = Path("again").iterdir()
    assert "Resuming after step 32" in command("resume", again).err
    assert (again / "weights.safetensors").read_bytes() == run.weights.read_bytes()


def test_changed_or_missing_data_is_refused(train, command, clicks):
    source = train()
    clicks[:-1].to_csv("log.csv", index=False)
    changed = command("refit", source.path)
    Path("log.csv").unlink()
    missing = command("refit", source.path)
    assert changed.status == missing.status == 2 and not Path("outputs").exists()
    assert "has changed" in changed.err and "log.csv" in missing.err


def test_a_refit_by_time_is_a_parent_and_a_warm_start_is_refitted(train, made, draw):
    log = draw(4000, seed=4).assign(time=pd.date_range("2024-01-01", periods=4000, freq="h"))
    log[:2000].to_csv("log.csv", index=False)
    log.to_csv("later.csv", index=False)
    source = train()
    parent = made("refit", source.path)
    ranges = source.result["split"]["ranges"]
    assert parent.result["split"]["ranges"] == {"train": [ranges["train"][0], ranges["test"][1]]}
    child = train(f"init_from={parent.path}", "data.path=later.csv")
    run = made("refit", child.path)
    assert run.result["fingerprints"]["parent"] == parent.checksum(parent.weights)
    assert run.result["train_rows"] == 4000


def test_a_warm_start_that_gained_nothing_keeps_its_parents_scores(train, made, draw):
    parent, fresh = train(), draw(1000, seed=5)
    fresh.to_csv("later.csv", index=False)
    child = train(f"init_from={parent.path}", "data.path=later.csv", "optimizer.lr=100")
    assert child.result["best_epoch"] == 0
    assert logloss(made("refit", child.path), fresh) == pytest.approx(logloss(parent, fresh))


def test_an_ensemble_keeps_its_weights_over_refitted_members(train, made, stopped, draw):
    members, fresh = [train("model=fm"), train("model=dnn")], draw(200, seed=2)
    source = made("ensemble", "runs")
    alone = {m.result["model"]: made("refit", m.path, "--outputs", "alone") for m in members}
    weights = {m["model"]["name"]: m["weight"] for m in source.config["model"]["members"]}
    assert len(weights) == 2
    shutil.rmtree("runs")
    first = alone[next(iter(weights))]
    stopped(first.history[-1]["step"] + 3, "refit", source.path, "--outputs", "deployed")
    run = made("refit", source.path, "--outputs", "deployed")
    assert run.err.count("Training on") == 1 and list(Path("deployed").iterdir()) == [run.path]
    expected = sum(w * ctrbench.load(alone[name].path).logits(fresh) for name, w in weights.items())
    np.testing.assert_allclose(ctrbench.load(run.path).logits(fresh), expected, atol=1e-5)
    assert list(ctrbench.compare("deployed").status) == ["refit"]
