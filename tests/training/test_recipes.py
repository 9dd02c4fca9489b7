import numpy as np
import pytest
import torch

from ctrbench import experiment
from ctrbench.config.compose import Configs
from ctrbench.data.synthetic import write_criteo
from ctrbench.models.build import build_model

# From BARS's logs: fields, table rows, and the parameters of xDeepFM and of FFM.
PUBLISHED = {
    "criteo_x4": (39, 910_708, 20_529_254, 139_338_325),
    "criteo_x1": (39, 2_086_316, 23_461_462, 398_486_357),
    "avazu_x4": (24, 3_750_975, 64_620_105, 693_930_376),
    "frappe_x1": (10, 5_389, 429_809, 490_400),
    "movielenslatest_x1": (3, 90_239, 1_351_767, 1_895_020),
}


@pytest.mark.parametrize("model", ["xdeepfm", "ffm"])
@pytest.mark.parametrize("data", PUBLISHED)
def test_a_recipe_has_the_published_number_of_parameters(model, data):
    fields, rows, *counts = PUBLISHED[data]
    settings = Configs(None).job([f"experiment=bars_{model}_{data}"]).settings
    experiment.check(settings)
    sizes = [len(part) for part in np.array_split(np.arange(rows), fields)]
    with torch.device("meta"):
        module = build_model(
            settings.model, {f"f{f}": {"vocab_size": n} for f, n in enumerate(sizes)}
        )
    assert sum(weight.numel() for weight in module.parameters()) == counts[model == "ffm"]
    assert (settings.data.name, settings.optimizer.table_updates) == (data, "dense")


@pytest.mark.parametrize(
    "recipe", ["bars_ffm_criteo_x4", "bars_xdeepfm_criteo_x4", "xdeepfm_paper"]
)
def test_a_recipe_trains_on_other_rows(command, recipe):
    write_criteo("rows.txt", 600)
    columns = Configs(None).tree(["data=criteo"])["data"]["columns"]
    rows = "data.path=rows.txt", "data.valid_path=null", "data.test_path=null"
    done = command(
        f"experiment={recipe}", *rows, f"data.columns=[{','.join(columns)}]", "trainer.epochs=1"
    )
    assert done.status == 0 and ": done" in done.out


@pytest.mark.parametrize(("sweep", "jobs"), [("depth_study", 4), ("model_comparison", 9)])
def test_a_ready_sweep_runs(command, log, sweep, jobs):
    done = command(
        f"experiment={sweep}", *log, "seed=1", "trainer.epochs=1", "trainer.batch_size=512"
    )
    assert done.status == 0 and f"{jobs} done, 0 failed" in done.out + done.err
