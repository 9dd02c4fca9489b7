import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ctrbench import FFM, CTRClassifier, UserError


@pytest.fixture(scope="module")
def xy(clicks):
    return clicks.drop(columns=["click", "id"]), clicks.click


def test_it_learns_from_raw_columns_with_any_two_labels(xy):
    X, y = xy
    words = y.map({0: "ignored", 1: "pressed"})
    model = CTRClassifier(epochs=3, cin_depth=1, hidden_dim_list=(8,)).fit(X[:2500], words[:2500])
    found = model.predict_proba(X[2500:])
    assert list(model.classes_) == ["ignored", "pressed"]
    assert found.sum(1) == pytest.approx(1)
    assert roc_auc_score(y[2500:], found[:, 1]) > 0.85
    assert model.score(X[2500:], words[2500:]) > 0.8
    assert (pickle.loads(pickle.dumps(model)).predict_proba(X[2500:]) == found).all()


def test_a_clone_repeats_the_fit_and_another_seed_does_not(xy):
    model = CTRClassifier(FFM, embed_dim=2, epochs=1, device="cpu")
    first = model.fit(*xy).decision_function(xy[0])
    with pytest.raises(NotFittedError):
        clone(model).predict(xy[0])
    assert (clone(model).fit(*xy).decision_function(xy[0]) == first).all()
    assert (model.set_params(random_state=2).fit(*xy).decision_function(xy[0]) != first).any()


def test_grid_search_over_a_pipeline_that_passes_on_an_array(xy):
    pipeline = make_pipeline(FunctionTransformer(np.asarray), CTRClassifier("fm", epochs=2))
    grid = {"ctrclassifier__ignore": [["x0"], ()], "ctrclassifier__embed_dim": np.array([2])}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2, error_score="raise").fit(*xy)
    assert search.best_params_["ctrclassifier__ignore"] == ()
    assert search.best_score_ > 0.85


def test_sample_weights_count(xy):
    X, y = xy
    plain = CTRClassifier("lr", epochs=1).fit(X, y).predict_proba(X)[:, 1].mean()
    weighted = CTRClassifier("lr", epochs=1).fit(X, y, 1 + 9 * y).predict_proba(X)[:, 1].mean()
    assert weighted > plain + 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "fm", "cin_depth": 2}, "not a setting of fm"),
        ({"settings": {"trainer.epoch": 1}}, "did you mean trainer.epochs"),
        ({"settings": {"data.path": "a.csv"}}, "no effect"),
        ({"epochs": 1, "settings": {"trainer.epochs": 2}}, "set by an argument"),
        ({"dropout": 0.1, "settings": {"model.use_dnn": False}}, "dropout has no effect"),
        ({"batch_size": 0}, "batch_size is 0"),
    ],
)
def test_bad_settings_are_refused_in_fit(xy, options, message):
    with pytest.raises(UserError, match=message):
        CTRClassifier(**options).fit(*xy)


def test_three_classes_are_refused(xy):
    with pytest.raises(UserError, match="two classes"):
        CTRClassifier().fit(xy[0], np.arange(3000) % 3)


def test_another_projects_conf_folder_changes_nothing(clicks, tmp_path, monkeypatch):
    def scores():
        rows = clicks[["site", "ad"]]
        return CTRClassifier("ffm", epochs=1).fit(rows, clicks.click).decision_function(rows)

    monkeypatch.chdir(tmp_path)
    alone = scores()
    theirs = {"config": "db: x", "model/ffm": "layers: 3", "trainer/default": "batch_size: 7"}
    for name, text in theirs.items():
        (file := tmp_path / "conf" / f"{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    assert (scores() == alone).all()
