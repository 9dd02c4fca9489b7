"""Print the table in docs/accuracy.md: default models beside scikit-learn's LR and CatBoost.

DATA is a folder with criteo/{train,valid,test}.txt, avazu/*.csv and adult/adult.{data,test}.
CatBoost is used if it is installed.
"""

import argparse
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

from ctrbench import experiment
from ctrbench.comparison.statistics import METRICS, HeldOutRows, difference
from ctrbench.config.compose import Configs
from ctrbench.config.schema import DataSettings, Settings
from ctrbench.data.dataset import Dataset, prepare
from ctrbench.metrics import metrics

ADULT = (
    "age,workclass,fnlwgt,education,education_num,marital_status,occupation,relationship,race,sex,"
    "capital_gain,capital_loss,hours_per_week,country,income"
)
REFERENCE = "scikit-learn LR"
HEAD = """\
| Data | Model | Test AUC | AUC gap | Test logloss | Logloss gap | Calibration | Seconds |
|:--|:--|--:|--:|--:|--:|--:|--:|"""


def data_sets(folder: Path) -> dict[str, list[str]]:
    criteo = {"path": "train", "valid_path": "valid", "test_path": "test"}
    sets = {
        "Criteo": ["data=criteo", *(f"data.{k}={folder}/criteo/{v}.txt" for k, v in criteo.items())]
    }
    for file in sorted(folder.glob("avazu/*.csv")):
        sets[file.stem.replace("_", " ").capitalize()] = ["data=avazu", f"data.path={file}"]
    sets["Adult"] = [
        *("data=table", f"data.columns=[{ADULT}]", "data.label=income", "data.positive=>50K"),
        *(f"data.path={folder}/adult/adult.data", f"data.test_path={folder}/adult/adult.test"),
    ]
    return sets


def ours(settings: Settings) -> np.ndarray:
    with tempfile.TemporaryDirectory() as outputs:
        return np.array(experiment.run(settings, Path(outputs)).predictions("test")["logit"])


def logistic_regression(settings: Settings) -> np.ndarray:
    """One-hot tokens and quantile buckets, with C chosen on the validation rows."""
    data = _encoded(settings.data, numeric_encoding="buckets", numeric_bins=16, min_count=2)
    one_hot = OneHotEncoder(handle_unknown="ignore").fit(data.train.ids)
    train, valid, test = (one_hot.transform(s.ids) for s in (data.train, data.valid, data.test))
    fitted = (
        LogisticRegression(C=strength, max_iter=1000).fit(train, data.train.labels)
        for strength in np.geomspace(0.01, 3, 8)
    )
    best = min(fitted, key=lambda model: log_loss(data.valid.labels, model.predict_proba(valid)))
    return best.decision_function(test)


def catboost(settings: Settings) -> np.ndarray:
    """Its defaults, on raw numbers and every token, keeping the best iteration on validation."""
    from catboost import CatBoostClassifier

    data = _encoded(settings.data, numeric_encoding="linear", min_count=1)
    is_number = [field["kind"] == "linear" for field in data.encoder.feature_dict.values()]

    def frame(split):
        columns = dict(enumerate(split.ids.T))
        for f in np.flatnonzero(is_number):
            columns[f] = np.where(columns[f] == 1, np.nan, split.values[:, f])  # 1 is "missing"
        return pd.DataFrame(columns)

    tokens = [f for f, number in enumerate(is_number) if not number]
    model = CatBoostClassifier(
        cat_features=tokens, random_seed=settings.seed, verbose=False, allow_writing_files=False
    )
    model.fit(frame(data.train), data.train.labels, eval_set=(frame(data.valid), data.valid.labels))
    return model.predict(frame(data.test), prediction_type="RawFormulaVal")


def _encoded(settings: DataSettings, **encoding: object) -> Dataset:
    return prepare(settings.replace(**encoding))


def print_rows(name: str, words: list[str], seeds: int) -> None:
    configs = Configs(None)
    models = {REFERENCE: (logistic_regression, "lr")}
    if find_spec("catboost"):
        models["CatBoost"] = catboost, "lr"
    models |= {f"`model={model}`": (ours, model) for model in ("lr", "ffm", "xdeepfm")}
    labels = np.asarray(prepare(configs.job(words).settings.data).test.labels)
    sample, estimates = HeldOutRows(labels), {}
    for title, (fit, model) in models.items():
        logits, seconds = [], []
        for seed in range(1, seeds + 1):
            started = time.perf_counter()
            logits.append(fit(configs.job([*words, f"model={model}", f"seed={seed}"]).settings))
            seconds.append(time.perf_counter() - started)
        estimates[title], cells = sample.estimates(logits), [name, title]
        for metric in METRICS:
            own, reference = estimates[title][metric], estimates[REFERENCE][metric]
            cells += [f"{own.value:.4f}", ""]
            if title != REFERENCE:
                gap = difference(own, reference)
                cells[-1] = f"{gap.value:+.4f} ± {gap.high - gap.value:.4f}"
        calibration = np.mean([metrics(labels, scores)["calibration"] for scores in logits])
        print(f"| {' | '.join(cells)} | {calibration:.3f} | {np.median(seconds):.1f} |", flush=True)
        name = ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    print(HEAD)
    for name, words in data_sets(given.data).items():
        print_rows(name, words, given.seeds)
