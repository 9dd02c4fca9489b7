import numpy as np
import pandas as pd
import pytest

from ctrbench.cli import main

ROLES = [
    "data=table",
    "data.label=click",
    "data.categorical=[site,ad,user,noise]",
    "data.numeric=[price]",
    "data.multi=[tags]",
    "data.infer=false",
]


@pytest.fixture(scope="session")
def clicks():
    """Synthetic rows in which `site` matters most, and `ad` and `user` only as a pair."""
    random, rows = np.random.default_rng(0), 3000
    frame = pd.DataFrame(
        {
            "id": [f"{row:06}" for row in range(rows)],
            "site": random.choice(["a", "b", "007"], rows),
            "ad": random.choice(["x", "y"], rows),
            "user": random.choice(["u", "v"], rows),
            "noise": random.choice(list("pqrst"), rows),
            "price": random.lognormal(size=rows).round(2),
            "tags": random.choice(["k", "k|l", "l|m|n", ""], rows),
        }
    )
    frame.loc[::17, "price"] = np.nan
    logits = np.where(frame.site == "a", 2.5, -2.5)
    logits += np.where((frame.ad == "x") == (frame.user == "u"), 1, -1)
    return frame.assign(click=(random.random(rows) < 1 / (1 + np.exp(-logits))).astype(int))


@pytest.fixture(scope="session")
def train(tmp_path_factory, clicks):
    """Gives the folder of a run with these settings. Its last 400 rows are the test file."""
    folder, runs = tmp_path_factory.mktemp("use"), {}
    clicks[:-400].to_csv(folder / "train.csv", index=False)
    clicks[-400:].to_csv(folder / "test.csv", index=False)
    paths = [f"data.path={folder / 'train.csv'}", f"data.test_path={folder / 'test.csv'}"]

    def trained(*words):
        if words not in runs:
            outputs = folder / str(len(runs))
            assert main([*ROLES, *paths, f"outputs={outputs}", "device=cpu", *words]) == 0
            (runs[words],) = outputs.iterdir()
        return runs[words]

    return trained


@pytest.fixture(scope="session")
def run(train):
    settings = ["trainer.epochs=6", "trainer.batch_size=64", "model.init_std=0.1"]
    return train("model=ffm", "data.group=noise", *settings)


@pytest.fixture(scope="session")
def test_file(run):
    return run.parents[1] / "test.csv"
