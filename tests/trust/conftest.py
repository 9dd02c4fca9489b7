import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ctrbench.config.schema import DataSettings
from ctrbench.data.dataset import prepare
from ctrbench.runs.folder import RunFolder


@pytest.fixture(scope="session")
def events():
    """Synthetic clicks. `visitor` and `page` say nothing of them, but let a model recall a row."""

    def drawn(rows, seed=0, strength=1.0, shift=-1.0):
        random = np.random.default_rng(seed)
        shop, slot = random.integers(15, size=rows), random.integers(25, size=rows)
        bid = random.gamma(2, 3, rows).round(2)
        logits = strength * (np.sin(2.1 * shop) + 0.7 * np.cos(1.3 * slot)) - bid / 10 + shift + 0.6
        return pd.DataFrame(
            {
                "click": (random.logistic(size=rows) < logits).astype(int),
                "shop": [f"s{each}" for each in shop],
                "slot": [f"p{each}" for each in slot],
                "bid": bid,
                "visitor_id": random.integers(6000, size=rows),
                "page_id": random.integers(2000, size=rows),
            }
        )

    return drawn


@pytest.fixture
def saved(tmp_path):
    def write(frame, name="rows.csv"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        frame.to_csv(path, index=False)
        return str(path)

    return write


@pytest.fixture
def split(saved):
    """The data set of these frames."""

    def prepared(path, parent=None, **settings):
        given = {"path": path} | {k: settings.pop(k) for k in list(settings) if k.endswith("_path")}
        paths = {key: saved(frame, f"{key}.csv") for key, frame in given.items()}
        return prepare(DataSettings(label="click", **paths, **settings), parent)

    return prepared


@pytest.fixture
def train(command):
    def run(*words):
        outputs = f"outputs/{len(list(Path().glob('outputs/*')))}"
        done = command(*words, "trainer.threads=1", f"outputs={outputs}")
        assert done.status == 0, done.err
        folder = RunFolder(*Path(outputs).iterdir())
        folder.summary = done.out
        return folder

    return run


@pytest.fixture
def optimism(command, saved):
    """How far a run's test AUC lies above its AUC on fresh rows."""

    def gap(run, fresh):
        found = command("evaluate", run.path, saved(fresh, "fresh.csv"), "--format", "json")
        return run.result["metrics"]["test"]["auc"] - json.loads(found.out)["auc"]

    return gap
