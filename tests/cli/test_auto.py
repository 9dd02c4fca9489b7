from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctrbench
from ctrbench.auto import run as auto_run
from ctrbench.runs.folder import RunFolder
from ctrbench.training.loop import Trainer

AUTO = ("auto", "data=table", "data.path=clicks.csv", "data.label=click", "trainer.threads=1")


def synthetic(rows, seed):
    """Clicks that follow a pair of ids, which few vectors cannot hold, and a price."""
    random = np.random.default_rng(seed)
    user, item, price = *random.integers(40, size=(2, rows)), random.random(rows).round(3)
    logits = np.random.default_rng(7).normal(0, 2, (40, 40))[user, item] - 2 * price
    clicks = (random.logistic(size=rows) < logits) * 1
    return pd.DataFrame({"click": clicks, "user_id": user, "item_id": item, "price": price})


@pytest.fixture
def clicks(command):
    synthetic(10_000, 0).to_csv("clicks.csv", index=False)


def blend(outputs="outputs"):
    return RunFolder(*Path(outputs).glob("*_auto_*/*_ensemble_*"))


def test_auto_beats_a_plain_run_says_how_and_repeats_after_a_stop(clicks, command, monkeypatch):
    done = command(*AUTO)
    assert done.status == 0, done.err
    assert "user_id*item_id" in done.err and "statistics=pairs" in done.out and "gain" in done.out
    command(*AUTO[1:], "model=ffm", "outputs=plain")
    found = ctrbench.compare("plain", blend().path, metric="logloss")
    assert list(found.model) == ["ensemble", "ffm"] and found.verdict[1] == "worse"

    step, steps = Trainer.step, iter(range(10**6))
    with monkeypatch.context() as patch:

        def stopped(trainer, batch):
            if len(list(Path("again").glob("*/*/result.json"))) == 3 and next(steps) > 100:
                raise KeyboardInterrupt
            return step(trainer, batch)

        patch.setattr(Trainer, "step", stopped)
        assert "ctrbench resume again/" in command(*AUTO, "outputs=again").err
    (folder,) = Path("again").iterdir()
    resumed = command("resume", folder)
    assert resumed.out == command("resume", folder).out
    logits = [blend(outputs).predictions("test")["logit"] for outputs in ("outputs", "again")]
    np.testing.assert_array_equal(*logits)


def test_when_time_is_up_auto_ends_with_what_it_has(clicks, command, monkeypatch):
    monkeypatch.setattr(auto_run, "_TRAINING_SHARE", 0)
    done = command(*AUTO, "--minutes", "1")
    assert done.status == 0 and "time is up" in done.err
    (only,) = blend().result["ensemble"]["candidates"]
    assert [entry["step"] for entry in RunFolder(only["run"]).history] == [1]


def test_a_users_settings_hold_for_every_candidate(command):
    synthetic(1000, 0)[["click", "user_id"]].to_csv("clicks.csv", index=False)
    assert command(*AUTO, "data.statistics=none", "trainer.epochs=1").status == 0
    configs = [RunFolder(run["run"]).config for run in blend().result["ensemble"]["candidates"]]
    assert {(c["data"]["statistics"], c["trainer"]["epochs"]) for c in configs} == {("none", 1)}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("model=ffm", "auto chooses the models"),
        ("seed=1,2", "give one"),
        ("--minutes=0", "a number above 0"),
        ("data.ignore=[absent]", "no column 'absent'"),
    ],
)
def test_a_mistake_leaves_no_folder(clicks, command, word, message):
    done = command(*AUTO, word)
    assert done.status == 2 and message in done.err and not Path("outputs").exists()


def test_the_classifier_searches_too():
    train, fresh = synthetic(10_000, 0), synthetic(5000, 1)

    def loss(model):
        fitted = ctrbench.CTRClassifier(model, settings={"trainer.threads": 1})
        rates = fitted.fit(train.drop(columns="click"), train.click).predict_proba(fresh)
        return -np.log(rates[np.arange(len(fresh)), fresh.click]).mean()

    assert loss("auto") < loss("ffm") - 0.02
