"""Train two tiny runs on synthetic rows and keep them under stored/, in the current format.

Run it once when the format's number rises. The folders of earlier formats stay as they are.
"""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from ctrbench.cli import main
from ctrbench.runs.folder import FORMAT

SHARED = (
    "data=table data.name=synthetic data.path=train.csv data.test_path=test.csv data.label=click "
    "data.categorical=[site,ad] data.numeric=[price] data.integer=[visits] data.multi=[tags] "
    "data.timestamp=[time] data.split=random model.embed_dim=2 model.init_std=0.3 "
    "trainer.epochs=3 device=cpu"
)
MODELS = {
    "xdeepfm": "model.H_size_list=[3,2,2] model.hidden_dim_list=[4,3] model.batch_norm=true",
    "ffm": "data.hash_buckets=8 data.numeric_encoding=buckets data.numeric_bins=4",
}


def synthetic_rows(count):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "site": random.choice(["a", "b", "007", "NA", ""], count),
            "ad": random.zipf(1.5, count),
            "price": random.lognormal(size=count).round(2),
            "visits": random.poisson(2, count),
            "tags": random.choice(["k", "k|l", "l|m|n", ""], count),
            "time": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(200, size=count), "h"),
        }
    )
    rows.loc[::9, "price"] = np.nan
    return rows.assign(click=(random.random(count) < np.where(rows.site == "a", 0.8, 0.2)) * 1)


if __name__ == "__main__":
    target = Path(__file__).resolve().parent / "stored" / f"format-{FORMAT}"
    target.mkdir(parents=True)
    with TemporaryDirectory() as work, chdir(work):
        rows = synthetic_rows(460)
        rows[:400].to_csv("train.csv", index=False)
        rows[400:].to_csv("test.csv", index=False)
        shutil.copy("test.csv", target)
        for model, words in MODELS.items():
            assert main(f"model={model} outputs={model} {SHARED} {words}".split()) == 0
            (run,) = Path(model).iterdir()
            shutil.copytree(run, target / model, ignore=shutil.ignore_patterns(".*", "run.log"))
            for name in ("config.yaml", "encoder.json", "result.json"):
                file = target / model / name
                file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))
