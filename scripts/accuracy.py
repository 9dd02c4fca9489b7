"""Print the tables in docs/accuracy.md.

DATA is a folder with criteo/{train,valid,test}.txt and adult/adult.{data,test}, and for each other
set a folder with {train,valid,test}.parquet whose first column is the label.

catboost  `ctrbench auto` and the plain models beside CatBoost, which must be installed
defaults  each plain model beside the best of its own sweep, with inferred roles, and beside libffm
recipes   the two published Frappe recipes
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pyarrow import parquet

from ctrbench import experiment
from ctrbench.comparison.statistics import HeldOutRows, difference
from ctrbench.config.compose import Configs
from ctrbench.data.dataset import prepare
from ctrbench.metrics import metrics
from ctrbench.runs.folder import RunFolder

ADULT = (
    "age,workclass,fnlwgt,education,education_num,marital_status,occupation,relationship,race,sex,"
    "capital_gain,capital_loss,hours_per_week,country,income"
)
NUMERIC = {  # the other columns of the Parquet sets are categorical
    "kuairand": "video_duration,follow_user_num,fans_user_num,friend_user_num,register_days",
    "flights": "distance,sched_dep_time",
}
PATHS = {"path": "train", "valid_path": "valid", "test_path": "test"}
MODELS = ("xdeepfm", "ffm")


def data_sets(folder):
    """Each set's words: those that name its files, and those that declare its roles."""
    criteo = [f"data.{key}={folder}/criteo/{name}.txt" for key, name in PATHS.items()]
    adult = [f"data.path={folder}/adult/adult.data", f"data.test_path={folder}/adult/adult.test"]
    adult += [f"data.columns=[{ADULT}]", "data.label=income", "data.positive=>50K"]
    sets = {"criteo": (["data=criteo", *criteo], []), "adult": (["data=table", *adult], [])}
    for train in sorted(folder.glob("*/train.parquet")):
        label, *columns = parquet.read_schema(train).names
        numeric = NUMERIC.get(train.parent.name, "")
        tokens = ",".join(name for name in columns if name not in numeric.split(","))
        files = [f"data.{key}={train.parent}/{name}.parquet" for key, name in PATHS.items()]
        roles = [f"data.numeric=[{numeric}]", f"data.categorical=[{tokens}]"]
        sets[train.parent.name] = ["data=table", f"data.label={label}", *files], roles
    return sets


def settings_of(words):
    return Configs(None).job(words).settings


def command(*words):
    """The test logits of the whole command on an empty data cache, and its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "ctrbench", *words, f"outputs={folder}/runs"]
        started = time.perf_counter()
        cold = os.environ | {"CTRBENCH_CACHE": f"{folder}/cache"}
        subprocess.run(line, env=cold, check=True, capture_output=True)
        seconds = time.perf_counter() - started
        last = max(Path(folder).glob("runs/**/result.json"), key=lambda file: file.stat().st_mtime)
        return RunFolder(last.parent).predictions("test")["logit"], seconds


def catboost(words):
    """Its defaults, on raw numbers and every token. Its seconds leave the encoding out."""
    from catboost import CatBoostClassifier

    settings = settings_of([*words, "data.numeric_encoding=linear", "data.min_count=1"])
    data = prepare(settings.data)
    is_number = [field.kind == "linear" for field in data.encoder.fields]

    def frame(split):
        columns = dict(enumerate(split.ids.T))
        for f in np.flatnonzero(is_number):
            columns[f] = np.where(columns[f] == 1, np.nan, split.values[:, f])  # 1 is "missing"
        return pd.DataFrame(columns)

    train, valid, test = map(frame, (data.train, data.valid, data.test))
    tokens = [f for f, number in enumerate(is_number) if not number]
    model = CatBoostClassifier(cat_features=tokens, verbose=False, allow_writing_files=False)
    started = time.perf_counter()
    model.fit(
        train, data.train.labels, eval_set=(valid, data.valid.labels), early_stopping_rounds=100
    )
    logits = model.predict(test, prediction_type="RawFormulaVal")
    return data.test.labels, logits, time.perf_counter() - started


def beside_catboost(sets, _):
    row("Data", "Model", "Test AUC", "Test logloss", "Against CatBoost", "95% interval", "Seconds")
    row(":--", ":--", *["--:"] * 5)
    command("auto", *sets["adult"][0])  # compiles the kernels
    ratios, times = [], []
    for name, (files, roles) in sets.items():
        labels, logits, seconds = catboost(files + roles)
        found = {"CatBoost": (logits, seconds), "`auto`": command("auto", *files, *roles)}
        found |= {f"`{model}`": command(*files, *roles, f"model={model}") for model in MODELS}
        rows = HeldOutRows(labels)
        theirs = rows.estimates([logits])["logloss"]
        for title, (logits, seconds) in found.items():
            own, against = rows.estimates([logits]), ["", ""]
            if title != "CatBoost":
                gap = difference(own["logloss"], theirs)
                value, low, high = (x / theirs.value for x in (gap.value, gap.low, gap.high))
                against = [f"{value:+.2%}", f"[{low:+.2%}, {high:+.2%}]"]
            if title == "`auto`":
                ratios.append(value)
                times.append((seconds, found["CatBoost"][1]))
            scores = (f"{own[metric].value:.4f}" for metric in ("auc", "logloss"))
            row(name if title == "CatBoost" else "", title, *scores, *against, f"{seconds:.0f}")
    ours, theirs = np.sum(times, axis=0)
    print(f"\n`auto`: {np.mean(ratios):+.2%} on average, in {ours:.0f} s against {theirs:.0f} s.")


def trained(words):
    """The validation and test logloss of a run on one thread, and its table rate."""
    with tempfile.TemporaryDirectory() as outputs:
        run = experiment.run(settings_of([*words, "trainer.threads=1"]), Path(outputs))
        losses = (run.result["metrics"][split]["logloss"] for split in ("valid", "test"))
        return *losses, run.config["optimizer"]["table_lr"]


def libffm(words, folder):
    """Its test logloss with k 4 and --auto-stop, on our ids with numbers in buckets."""
    data = prepare(settings_of([*words, "data.numeric_encoding=buckets"]).data)
    starts = np.cumsum([0, *(field.vocab_size for field in data.encoder.fields)])[:-1]
    form = " ".join(["%d", *(f"{field}:%d:1" for field in range(len(starts)))])
    with tempfile.TemporaryDirectory() as work:
        for name in PATHS.values():
            rows = getattr(data, name)
            np.savetxt(Path(work, name), np.column_stack([rows.labels, rows.ids + starts]), form)
        for line in (
            [folder / "ffm-train", "-k", "4", "--auto-stop", "-p", "valid", "train", "model"],
            [folder / "ffm-predict", "test", "model", "scores"],
        ):
            subprocess.run(line, cwd=work, check=True, capture_output=True)
        scores = np.loadtxt(Path(work, "scores")).clip(1e-7, 1 - 1e-7)
    return metrics(data.test.labels, np.log(scores / (1 - scores)))["logloss"]


def beside_sweeps(sets, given):
    row("Data", "Model", "Default", "Best of its sweep", "Roles inferred", "libffm")
    row(":--", ":--", *["--:"] * 4)
    with Parallel(-1) as parallel:
        for (name, (files, roles)), model in itertools.product(sets.items(), MODELS):
            words = [*files, *roles, f"model={model}"]
            default, inferred = parallel(map(delayed(trained), [words, [*files, words[-1]]]))
            sweep = [
                [*words, f"optimizer.table_lr={default[2] * factor:.3g}", f"data.min_count={count}"]
                for factor, count in itertools.product((1 / 3, 1, 3), (1, 2, 10))
            ]
            best = min(parallel(map(delayed(trained), sweep)))  # on validation
            peer = (
                libffm(words, given.libffm.resolve()) if given.libffm and model == "ffm" else None
            )
            both = (f"{valid:.4f} / {test:.4f}" for valid, test, _ in (default, best, inferred))
            row(name * (model == MODELS[0]), f"`{model}`", *both, f"{peer:.4f}" if peer else "")


def recipes(sets, _):
    files = [word for word in sets["frappe"][0] if "path=" in word]
    for model in MODELS:
        with tempfile.TemporaryDirectory() as outputs:
            settings = settings_of([f"experiment=bars_{model}_frappe_x1", *files])
            found = experiment.run(settings, Path(outputs)).result["metrics"]["test"]
        row(f"`bars_{model}_frappe_x1`", f"{found['auc']:.4f} / {found['logloss']:.4f}")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    tables = {"catboost": beside_catboost, "defaults": beside_sweeps, "recipes": recipes}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument(
        "--libffm", type=Path, metavar="FOLDER", help="with ffm-train and ffm-predict"
    )
    given = parser.parse_args()
    tables[given.table](data_sets(given.data.resolve()), given)
