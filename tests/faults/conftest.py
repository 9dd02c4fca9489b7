import importlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ctrbench.runs.folder import RunFolder
from ctrbench.training.loop import Trainer

TABLE = ["data=table", "data.path=log.csv", "data.label=click", "trainer.threads=1", "device=cpu"]
MODEL = """
import ctrbench
from mine_helpers import scaled

class Mine(ctrbench.LR):
    def forward(self, ids, values=None):
        return scaled(super().forward(ids, values))
"""


@pytest.fixture
def clicks(command):
    """A synthetic log in the working folder. Its two fields have tables of the same size."""
    random = np.random.default_rng(0)
    (site, ad), effects = random.integers(30, size=(2, 3000)), random.normal(size=(2, 30))
    frame = pd.DataFrame({"site": [f"s{s}" for s in site], "ad": [f"a{a}" for a in ad]})
    frame["click"] = (random.logistic(size=3000) < effects[0, site] + effects[1, ad]).astype(int)
    frame.to_csv("log.csv", index=False)
    return frame


@pytest.fixture
def train(command, clicks):
    """Gives the folder of a run or a sweep. With `stop_at`, Ctrl-C comes before that step."""

    def train(*words, stop_at=None):
        step, steps, before = Trainer.step, [], set(Path().glob("outputs/*"))

        def until_then(trainer, batch):
            if len(steps) == stop_at:
                raise KeyboardInterrupt
            steps.append(batch)
            return step(trainer, batch)

        short = {"model": "lr", "trainer.epochs": 2, "trainer.batch_size": 256}
        given = {word.partition("=")[0] for word in words}
        defaults = [f"{key}={value}" for key, value in short.items() if key not in given]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Trainer, "step", until_then)
            done = command(*words, *TABLE, *defaults)
        assert done.status == (0 if stop_at is None else 130), done.err
        return RunFolder(*set(Path().glob("outputs/*")) - before)

    return train


@pytest.fixture
def write(command, monkeypatch):
    """Writes one of the user's modules. The next command imports it anew, as a process would."""
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.startswith("mine")]:
            del sys.modules[name]
        importlib.invalidate_caches()

    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        forget()

    yield write
    forget()


@pytest.fixture
def scale_by(write):
    """Gives the user a model `mine`, whose logits a helper in another module scales."""

    def scale_by(factor):
        write("mine_helpers.py", f"def scaled(x):\n    return {factor} * x\n")

    write("conf/model/mine.yaml", "name: mine\n_target_: mine.Mine\n")
    write("mine.py", MODEL)
    scale_by(1)
    return scale_by
