from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ctrbench.runs.folder import RunFolder

TABLE = ["data=table", "data.path=log.csv", "data.label=click", "trainer.threads=1", "device=cpu"]


def synthetic(rows, seed):
    """Every column matters alone, and `site` and `ad` also as a pair."""
    random, truth = np.random.default_rng(seed), np.random.default_rng(0)
    site, ad, user = random.integers([[6], [6], [150]], size=(3, rows))
    price, tags = random.lognormal(size=rows), random.choice(["k", "k|l", "l|m", ""], rows)
    logits = truth.normal(size=(6, 6))[site, ad] + truth.normal(size=150)[user]
    logits += 2 * (site % 2) - 1 + np.log(price) / 2 + (tags == "k") / 2
    ids = {"site": site, "ad": ad, "user": user}
    frame = pd.DataFrame({name: [f"{name[0]}{n}" for n in own] for name, own in ids.items()})
    clicks = (random.logistic(size=rows) < logits).astype(int)
    return frame.assign(price=price.round(3), tags=tags, click=clicks)


@pytest.fixture
def draw():
    return synthetic


@pytest.fixture
def clicks(command):
    frame = synthetic(2000, seed=1)
    frame.to_csv("log.csv", index=False)
    return frame


@pytest.fixture
def made(command):
    """Gives the run that a command leaves, with what it printed as `out` and `err`."""

    def made(*words):
        before = set(Path().glob("*/*/result.json"))
        done = command(*words)
        assert done.status == 0, done.err
        (result,) = set(Path().glob("*/*/result.json")) - before
        folder = RunFolder(result.parent)
        folder.out, folder.err = done.out, done.err
        return folder

    return made


@pytest.fixture
def train(made, clicks):
    def train(*words):
        defaults = [*TABLE, "model=lr", "trainer.epochs=3", "trainer.batch_size=64"]
        defaults += ["data.multi=[tags]", "outputs=runs"]
        return made(*{word.partition("=")[0]: word for word in (*defaults, *words)}.values())

    return train
