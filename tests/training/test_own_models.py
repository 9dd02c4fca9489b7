"""A user's class is trained as a packaged one that does the same."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ctrbench
from ctrbench.runs.folder import RunFolder

COPIES = [("CopyOfFM", "fm"), ("TorchOnlyFM", "fm"), ("CopyOfFFM", "ffm")]


@pytest.fixture(autouse=True)
def own_models(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module("own_models")


@pytest.fixture
def train(command):
    def result(model, *words):
        Path("conf/model").mkdir(parents=True, exist_ok=True)
        if model[0].isupper():
            text = f"name: {model}\n_target_: own_models.{model}\n"
            Path(f"conf/model/{model}.yaml").write_text(text)
        done = command(*words, f"model={model}", f"outputs={model}")
        done.run = RunFolder(*Path(model).iterdir()) if done.status == 0 else None
        return done

    return result


@pytest.mark.parametrize(("copy", "packaged"), COPIES)
def test_a_copy_gets_the_defaults_of_what_it_copies(train, log, copy, packaged):
    ours, theirs = (train(model, *log, "trainer.epochs=1").run.config for model in (packaged, copy))
    assert (theirs["optimizer"], theirs["trainer"]) == (ours["optimizer"], ours["trainer"])


@pytest.mark.parametrize(("copy", "packaged"), COPIES)
def test_a_copy_scores_as_the_packaged_model_on_real_criteo(train, real_data, copy, packaged):
    files = {"path": "train", "valid_path": "valid", "test_path": "test"}
    words = [f"data.{key}={real_data}/criteo/{name}.txt" for key, name in files.items()]
    ours, theirs = (train(m, *words, "trainer.threads=1").run.result for m in (packaged, copy))
    assert theirs["metrics"]["test"]["auc"] == pytest.approx(
        ours["metrics"]["test"]["auc"], abs=0.003
    )


def test_a_class_trains_as_its_name_does(log, own_models):
    rows = pd.read_csv(log[1].removeprefix("data.path="))

    def scores(model):
        fitted = ctrbench.CTRClassifier(model, epochs=1).fit(rows.drop(columns="click"), rows.click)
        return fitted.decision_function(rows)

    assert np.array_equal(scores(ctrbench.FFM), scores("ffm"))
    assert np.array_equal(scores(own_models.PlainChild), scores("xdeepfm"))


def test_a_subclass_trains_its_own_forward(train, log):
    child = train("FFMWithoutPairs", *log, "model.embed_dim=4").run
    linear = train("lr", *log).run
    np.testing.assert_allclose(
        child.predictions("test")["logit"], linear.predictions("test")["logit"], atol=1e-5
    )


def test_a_model_may_look_a_field_up_by_name(train, log):
    run = train("SiteOnly", *log).run
    rows = pd.DataFrame(
        {"site": ["s1", "s1", "s2"], "ad": ["a1", "a2", "a1"], "price": 1, "user": 1}
    )
    first, same_site, other_site = ctrbench.load(run.path).predict(rows)
    assert first == same_site != other_site
    assert ctrbench.load(run.path).predict(rows[:1]) == [first]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("matrix", "returns the shape (3, 3) for 3 rows"),
        ("scalar", "returns the shape () for 3 rows"),
        ("pair", "returns a tuple"),
        ("sigmoid", "returns probabilities"),
        ("lookup", "own_models.py, line"),
    ],
)
def test_a_faulty_model_gets_one_message_and_leaves_no_run(train, log, fault, message):
    done = train("Faulty", *log, f"model.fault={fault}")
    assert done.status == 2 and message in done.err.splitlines()[-1]
    assert not Path("Faulty").exists()
