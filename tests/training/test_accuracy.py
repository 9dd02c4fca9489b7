"""At default settings, models learn the interactions that they can express."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from ctrbench import Encoder, compare

MARGIN = 0.15  # of AUC: half or less of what a model gains by learning a planted effect
CIN_ALONE = "xdeepfm model.use_dnn=false"
ADULT = (
    "age,workclass,fnlwgt,education,education_num,marital_status,occupation,relationship,race,sex,"
    "capital_gain,capital_loss,hours_per_week,country,income"
)


@pytest.fixture
def scores(command):
    """Train with these settings, and give the run's record from `compare`."""

    def train(*words):
        outputs = f"run{len(list(Path().glob('run*')))}"
        done = command("data=table", *words, "trainer.threads=1", f"outputs={outputs}")
        assert done.status == 0, done.err
        return compare(outputs).iloc[0]

    return train


@pytest.fixture
def planted(scores):
    """Write synthetic rows with these effects, and give a function from a model to its test AUC.

    Each field gives a sign, + as often as −. An effect is a weight on a product of signs, so no
    field says anything alone.
    """

    def plant(**effects):
        random, rows = np.random.default_rng(0), 8000
        table = pd.DataFrame({field: random.integers(4, size=rows) for field in "abcde"})
        signs = 1 - 2 * (table % 2)
        logits = sum(
            weight * signs[list(fields)].prod(axis=1) for fields, weight in effects.items()
        )
        table.assign(click=random.logistic(size=rows) < logits).to_csv("planted.csv", index=False)
        data = "data.path=planted.csv", "data.label=click"
        return lambda model: scores(*data, *f"model={model}".split()).test_auc

    return plant


@pytest.mark.parametrize(
    "model", ["fm", "ffm", "dnn", "deepfm", "dcn", "dcnv2", "finalmlp", "xdeepfm", CIN_ALONE]
)
def test_a_planted_pair_is_learned(planted, model):
    auc = planted(ab=2)
    assert auc(model) > auc("lr") + MARGIN


@pytest.mark.parametrize("model", ["xdeepfm", CIN_ALONE])
def test_a_planted_triple_is_learned(planted, model):
    # Without weak pairs to start from, the CIN's vectors stay at zero, where a triple gives them
    # no gradient. FM learns those pairs, so the gain over it is the triple's.
    auc = planted(ab=0.5, bc=0.5, abc=2)
    assert auc(model) > max(auc("lr"), auc("fm")) + MARGIN


@pytest.fixture(scope="module")
def adult_lr(real_data):
    """Test AUC and logloss of scikit-learn's LR on one-hot ids, its penalty cross-validated."""
    train, test = (
        pd.read_csv(real_data / "adult" / name, names=ADULT.split(","), dtype=str, comment="|")
        for name in ("adult.data", "adult.test")
    )
    train_labels, test_labels = (rows.pop("income").str.contains(">50K") for rows in (train, test))
    encoder = Encoder(numeric_encoding="buckets", numeric_bins=16, min_count=2).fit(train)
    search = GridSearchCV(
        LogisticRegression(solver="liblinear"),
        {"C": [0.1, 0.3, 1, 3]},
        scoring="neg_log_loss",
        cv=3,
    )
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), search)
    model.fit(encoder.transform(train)[0], train_labels)
    probabilities = model.predict_proba(encoder.transform(test)[0])[:, 1]
    return roc_auc_score(test_labels, probabilities), log_loss(test_labels, probabilities)


@pytest.mark.parametrize("model", ["xdeepfm", "ffm"])
def test_defaults_beat_tuned_logistic_regression_on_adult(scores, real_data, adult_lr, model):
    found = scores(
        *(f"model={model}", f"data.columns=[{ADULT}]", "data.label=income", "data.positive=>50K"),
        f"data.path={real_data}/adult/adult.data",
        f"data.test_path={real_data}/adult/adult.test",
    )
    auc, logloss = adult_lr
    # The linear term alone gains about 0.001 of logloss, and the whole model about 0.008.
    assert found.test_auc > auc and found.test_logloss < logloss - 0.003
