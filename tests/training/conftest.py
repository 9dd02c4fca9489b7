import numpy as np
import pandas as pd
import pytest

from ctrbench.config.compose import Configs
from ctrbench.data.dataset import prepare
from ctrbench.training import setup
from ctrbench.training.distributed import Ranks


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    """The words that name a small synthetic log, in which `site` and `ad` interact."""
    random = np.random.default_rng(0)
    site, ad = random.integers(6, size=(2, 1281))
    price = random.lognormal(size=len(ad)).round(2)
    logits = 2.0 * (site % 2 == ad % 2) + np.log(price) - 1.5
    rows = {"site": [f"s{s}" for s in site], "ad": [f"a{a}" for a in ad], "price": price}
    rows["user"] = [f"u{u}" for u in random.integers(200, size=len(ad))]
    rows["click"] = (random.logistic(size=len(ad)) < logits).astype(int)
    path = tmp_path_factory.mktemp("log") / "log.csv"
    pd.DataFrame(rows).to_csv(path, index=False)
    return [
        "data=table",
        f"data.path={path}",
        "data.label=click",
        "trainer.threads=1",
        "device=cpu",
    ]


@pytest.fixture(scope="session")
def settings_for(log):
    configs = Configs(None)

    def settings(*words, model="xdeepfm"):
        small = ["trainer.epochs=2", "trainer.batch_size=128"]
        if model not in ("lr", "fm", "ffm"):
            small.append("model.hidden_dim_list=[20]")
        return configs.job([*log, f"model={model}", *small, *words]).settings

    return settings


@pytest.fixture(scope="session")
def trainer_for(settings_for):
    def trainer(*words, **choice):
        settings = settings_for(*words, **choice)
        dataset = prepare(settings.data)
        return setup.new_trainer(setup.resolved(settings, dataset), dataset, Ranks())

    return trainer
